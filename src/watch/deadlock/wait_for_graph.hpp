// The wait-for graph of the AND-OR model. Each waiting rank contributes a record of the ranks that could end
// its wait, and graph reduction finds the ranks that can never go on.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "comm/pack_buffer.hpp"
#include "os/scheduler.hpp"

namespace weft::watch {

// The most ranks that a proof about part of a job may involve.
inline constexpr int most_explored_ranks = 128;

// An edge to a rank of this job that could do what the wait needs.
struct WaitForEdge {
  int rank;
  // Nonzero if that takes a new MPI call by the rank. Otherwise an operation that it has started may do it.
  int needs_new_call;

  auto operator<=>(const WaitForEdge&) const = default;
};

// A clause is satisfied by any one of its edges.
using Clause = std::vector<WaitForEdge>;

struct WaitForRecord {
  PackBuffer pack() const;
  static WaitForRecord take(PackBuffer& packed);

  // The wait ends only when all clauses are satisfied. A need that cannot be expressed as a clause is left
  // out, which can hide a deadlock but never invent one. A rank that does not wait has no clauses.
  std::vector<Clause> clauses;
  // The ranks that could advance an operation in the background, such as a nonblocking collective.
  Clause background;
  bool has_open_background = false;  // so could something that `background` does not list
  // The rank is in MPI_Finalize, so it also waits for every rank that is not.
  bool is_finalizing = false;
  // Equal in two records of a rank only if nothing has moved there in between.
  std::uint64_t digest = 0;
  // The time since any rank that the wait depends on was last active. It decides when to search for a
  // deadlock, and has no part in the proof.
  os::Nanoseconds idle_time = 0;
};

using WaitForGraph = std::map<int, WaitForRecord>;

// Ranks that wait for each other, unless a message between them is still on its way.
struct DeadlockedSet {
  std::set<int> members;   // the ranks whose records the result depends on
  std::vector<int> cycle;  // each waits for the next, and the last for the first
};

// The deadlocked set that contains `rank`; it has no members if there is none. A rank with no record in the
// graph is assumed able to do anything.
DeadlockedSet find_deadlocked_set(WaitForGraph graph, int rank);

}  // namespace weft::watch
