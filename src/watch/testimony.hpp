// What a waiting rank says about the ranks that could move it, and what follows from several such statements.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "comm/pack_buffer.hpp"
#include "os/scheduler.hpp"

namespace weft::watch {

// The most ranks that a proof about part of a job may involve.
inline constexpr int most_witnesses = 128;

// A rank of the job that could do what is needed.
struct Hope {
  int rank;
  // Only its program could, by a new call. Otherwise an operation that it has started might as well.
  int needs_new_call;

  auto operator<=>(const Hope&) const = default;
};

// Any one of these will do.
using Clause = std::vector<Hope>;

struct Testimony {
  void put(PackBuffer& packed) const;
  static Testimony take(PackBuffer& packed);

  // The wait ends only when all of them are met. What cannot be put this way is left out, so a rank that
  // does not wait has none.
  std::vector<Clause> clauses;
  // What would advance the operations that are under way behind the wait, such as a nonblocking collective.
  Clause background;
  bool has_open_background = false;  // something else might too
  // It is in MPI_Finalize, and so also waits for every rank that is not.
  bool is_leaving = false;
  // The same in two testimonies only if nothing has moved between them.
  std::uint64_t digest = 0;
  // Since there was a sign of life among those that the wait depends on. It only decides when to look closer.
  os::Nanoseconds quiet = 0;
};

using Testimonies = std::map<int, Testimony>;

// Ranks that wait for each other, unless a message between them is still on its way.
struct Knot {
  std::set<int> members;   // all whose testimony it rests on
  std::vector<int> cycle;  // each waits for the next, and the last for the first
};

// The knot that holds `rank`; it has no members if there is none. Ranks that have not testified may do
// anything.
Knot find_knot(Testimonies testimonies, int rank);

}  // namespace weft::watch
