// How the profile names quantities, ranks and places for people.
#pragma once

#include "launcher/words.hpp"
#include "weft/profile/profile.hpp"

namespace weft::tool::profile {

inline constexpr std::array<const char*, 6> size_class_names{"up to 64 B",    "up to 1 KiB", "up to 16 KiB",
                                                             "up to 256 KiB", "up to 4 MiB", "over 4 MiB"};

// Up to the first null byte, if there is one.
std::string text_in(const std::array<char, 64>& field);
// 0 if `whole` is.
double fraction(Size part, Size whole);

std::string time_words(Nanoseconds time);
std::string byte_words(Size bytes);
std::string share_words(Size part, Size whole);
// "rank 3", "ranks 0-3, 8 and 12", or "40 ranks (0, 2, 4, ...)". `ranks` are sorted.
std::string rank_words(const std::vector<int>& ranks);
// "MPI_Recv at heat.c:20 (exchange)", with the caller that tells it from others, if it needs one.
std::string site_words(const Profile& profile, SiteId site);
// "between A and B", or "in A".
std::string code_words(const Profile& profile, const LateCode::Place& place);
// Sentences on what limits the figures of this profile.
std::vector<std::string> caveats(const Profile& profile);

}  // namespace weft::tool::profile
