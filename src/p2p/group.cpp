#include "p2p/group.hpp"

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

// Beyond this many runs, looking a process up goes through a sorted table.
constexpr std::size_t most_runs_to_scan = 16;

std::optional<int> position_in(const Group::Run& run, ProcessId process) {
  const int distance = process.rank - run.first.rank;
  if (process.job != run.first.job || distance % run.stride != 0) return std::nullopt;
  const int position = distance / run.stride;
  if (position < 0 || position >= run.count) return std::nullopt;
  return position;
}

bool try_to_extend(Group::Run& run, const Group::Run& next) {
  if (run.first.job != next.first.job) return false;
  const int step = next.first.rank - (run.first.rank + (run.count - 1) * run.stride);
  if (step == 0 || (run.count > 1 && step != run.stride) || (next.count > 1 && step != next.stride))
    return false;
  run.stride = step;
  run.count += next.count;
  return true;
}

}  // namespace

void Group::append(Run run) {
  if (run.count <= 0) return;
  if (run.count == 1) run.stride = 1;
  if (runs_.empty() || !try_to_extend(runs_.back(), run)) {
    runs_.push_back(run);
    first_ranks_.push_back(size_);
  }
  size_ += run.count;
  by_process_.clear();
}

ProcessId Group::at(int rank) const {
  const auto index =
      std::upper_bound(first_ranks_.begin(), first_ranks_.end(), rank) - first_ranks_.begin() - 1;
  const Run& run = runs_[index];
  return {run.first.job, run.first.rank + (rank - first_ranks_[index]) * run.stride};
}

// Makes the table on first use, if there is memory for it.
bool Group::has_sorted_table() const noexcept try {
  if (!by_process_.empty()) return true;
  by_process_.resize(size_);
  std::iota(by_process_.begin(), by_process_.end(), 0);
  std::sort(by_process_.begin(), by_process_.end(), [&](int a, int b) { return at(a) < at(b); });
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

std::optional<int> Group::rank_of(ProcessId process) const noexcept {
  if (runs_.size() <= most_runs_to_scan || !has_sorted_table()) {
    for (std::size_t i = 0; i < runs_.size(); ++i)
      if (const auto position = position_in(runs_[i], process)) return first_ranks_[i] + *position;
    return std::nullopt;
  }
  const auto found = std::partition_point(by_process_.begin(), by_process_.end(),
                                          [&](int rank) { return at(rank) < process; });
  if (found == by_process_.end() || at(*found) != process) return std::nullopt;
  return *found;
}

bool Group::is_within(JobId job) const {
  return std::all_of(runs_.begin(), runs_.end(), [&](const Run& run) { return run.first.job == job; });
}

Ref<const Group> concatenate(const Group& a, const Group& b) {
  auto result = make_ref<Group>();
  for (const Group* group : {&a, &b})
    for (const Group::Run& run : group->runs()) result->append(run);
  return result;
}

}  // namespace weft
