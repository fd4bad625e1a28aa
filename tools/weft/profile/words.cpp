#include "weft/profile/words.hpp"

#include <fmt/core.h>

namespace weft::tool::profile {

std::string text_in(const std::array<char, 64>& field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

double fraction(Size part, Size whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::string time_words(Nanoseconds time) {
  if (time < os::millisecond) return fmt::format("{:.1f} us", fraction(time, os::microsecond));
  return time < os::second ? fmt::format("{:.1f} ms", fraction(time, os::millisecond))
                           : fmt::format("{:.2f} s", fraction(time, os::second));
}

std::string byte_words(Size bytes) {
  if (bytes < KiB) return fmt::format("{} B", bytes);
  int unit = 0;
  while (unit < 4 && bytes >> 10 * unit >= MiB) ++unit;
  return fmt::format("{:.1f} {}iB", fraction(bytes, KiB << 10 * unit), "KMGTP"[unit]);
}

std::string share_words(Size part, Size whole) { return fmt::format("{:.0f}%", 100 * fraction(part, whole)); }

std::string rank_words(const std::vector<int>& ranks) {
  constexpr std::size_t most_listed = 4;
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  if (runs.size() > most_listed)
    return fmt::format("{} ranks ({}, {}, {}, ...)", ranks.size(), runs[0], runs[1], runs[2]);
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t i = 0; i < runs.size(); ++i)
    text += (i == 0 ? "" : i + 1 < runs.size() ? ", " : " and ") + runs[i];
  return text;
}

std::string site_words(const Profile& profile, SiteId id) {
  if (id == no_site) return "the end of the job";
  const Site& site = profile.sites[id];
  return site.call + (site.at.empty() ? "" : " at " + site.at) +
         (site.telling_callers == 0 ? "" : " from " + site.callers[site.telling_callers - 1]);
}

std::string code_words(const Profile& profile, const LateCode::Place& place) {
  if (place.is_in_mpi) return "in " + site_words(profile, place.before);
  if (place.after == place.before) return "between two calls of " + site_words(profile, place.before);
  return fmt::format("between {} and {}", site_words(profile, place.after),
                     site_words(profile, place.before));
}

std::vector<std::string> caveats(const Profile& profile) {
  std::vector<std::string> sentences;
  if (!profile.is_complete)
    sentences.emplace_back("The job was ended before MPI_Finalize; this is its profile until then.");
  if (const Size missing = std::ssize(profile.ranks) - profile.recorded_ranks; missing > 0)
    sentences.push_back(fmt::format("There is no record of {}.", count_words(missing, "rank")));
  if (profile.job.is_simulated)
    sentences.emplace_back("The times are simulated. Computing takes none, but sleeping does.");
  if (profile.job.is_checked)
    sentences.emplace_back(
        "The job ran with --check, so the times include the checker's work and waits. Profile it without.");
  if (profile.is_oversubscribed)
    sentences.emplace_back("The job had more ranks than cores, so the times include waiting for a core.");
  return sentences;
}

}  // namespace weft::tool::profile
