// An ordered set of processes. It is stored as strided runs, so a regular group takes the same memory at any
// size.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/ref.hpp"
#include "base/types.hpp"

namespace weft {

class Peer;

class Group : public Counted {
 public:
  // Processes first, first + stride, ... of one job.
  struct Run {
    ProcessId first;
    int stride = 1;
    int count = 1;
  };

  // Only for building: a group does not change once it is shared. A run that continues the last is merged
  // with it.
  void append(ProcessId process) { append({process, 1, 1}); }
  void append(Run run);

  int size() const { return size_; }
  const std::vector<Run>& runs() const { return runs_; }
  ProcessId at(int rank) const;
  std::optional<int> rank_of(ProcessId process) const noexcept;
  bool is_within(JobId job) const;
  // For a group that may have outlived all its communicators, since the Peers of past jobs are freed.
  void forget_peers() const { recent_peers_ = {}; }

 private:
  friend class Peers;

  struct Recent {
    int rank = -1;
    Peer* peer = nullptr;
  };

  bool has_sorted_table() const noexcept;

  std::vector<Run> runs_;
  std::vector<int> first_ranks_;  // of each run
  int size_ = 0;
  mutable std::vector<int> by_process_;  // ranks sorted by ProcessId; only with many runs
  mutable std::array<Recent, 32> recent_peers_;
};

// The groups must have no member in common.
Ref<const Group> concatenate(const Group& a, const Group& b);
// The same, beginning with the group whose first process is the lower.
inline Ref<const Group> both_groups(const Group& a, const Group& b) {
  return a.at(0) < b.at(0) ? concatenate(a, b) : concatenate(b, a);
}

}  // namespace weft
