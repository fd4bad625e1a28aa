// The outputs of `weft profile-report`.
#pragma once

#include "weft/profile/profile.hpp"

namespace weft::tool::profile {

// Each is empty, "1" or a path, as in Settings.
struct Outputs {
  std::string profile, trace;
};

// Reads the records from standard input, and returns the exit status.
int report(const Outputs& outputs);

std::string profile_text(const Profile& profile);
void write_json(const Profile& profile, std::FILE* file);
void write_page(const Profile& profile, std::FILE* file);
void write_trace(const Profile& profile, std::FILE* file);

// In quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(const std::string& text);

inline void put(std::FILE* file, std::string_view text) { std::fwrite(text.data(), 1, text.size(), file); }

}  // namespace weft::tool::profile
