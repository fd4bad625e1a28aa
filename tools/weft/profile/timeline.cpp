#include "weft/profile/timeline.hpp"

#include <set>

namespace weft::tool::profile {
namespace {

constexpr Size most_rows = 1024, most_cells = 1 << 20;
constexpr std::size_t late_rows = 32;

// Evenly spaced ranks, and those that were waited for most.
std::vector<int> ranks_to_show(const Profile& profile) {
  const Size step = divide_up(std::ssize(profile.ranks), most_rows);
  std::set<int> shown;
  std::map<int, Nanoseconds> waited_for;
  for (const Rank& rank : profile.ranks) {
    if (rank.is_recorded() && rank.header.rank % step == 0) shown.insert(rank.header.rank);
    if (rank.waited_for > 0) waited_for[rank.header.rank] = rank.waited_for;
  }
  for (const auto& entry : largest(waited_for, late_rows)) shown.insert(entry.first);
  return {shown.begin(), shown.end()};
}

Timeline::State state_at(const Rank& rank, Size instant) {
  const Sample& sample = rank.samples[instant];
  const int late = rank.late[instant];
  if (sample.activity == Sample::absent) return {Timeline::absent, no_site, no_site, no_rank};
  const bool computes = sample.activity == Sample::computing;
  const SiteId previous = computes ? sample.previous : no_site;
  if (late == rank.header.rank) return {Timeline::late, sample.site, previous, no_rank};
  return {computes          ? Timeline::computing
          : late == no_rank ? Timeline::communicating
                            : Timeline::waiting,
          sample.site, previous, late};
}

}  // namespace

Timeline make_timeline(const Profile& profile) {
  Timeline timeline{.ranks = ranks_to_show(profile)};
  const Size step =
      std::max<Size>(divide_up(profile.sample_count * std::ssize(timeline.ranks), most_cells), 1);
  timeline.columns = divide_up(profile.sample_count, step);
  timeline.column_time = step * profile.sample_period;
  std::map<Timeline::State, int> indices;
  for (const int rank : timeline.ranks) {
    std::vector<int>& row = timeline.rows.emplace_back();
    for (Size instant = 0; instant < profile.sample_count; instant += step) {
      const auto [known, is_new] =
          indices.try_emplace(state_at(profile.ranks[rank], instant), indices.size());
      if (is_new) timeline.states.push_back(known->first);
      if (row.empty() || row[row.size() - 2] != known->second) row.insert(row.end(), {known->second, 0});
      ++row.back();
    }
  }
  return timeline;
}

}  // namespace weft::tool::profile
