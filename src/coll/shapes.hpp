// The arithmetic that algorithms share: how a vector is cut, and how ranks form a tree.
#pragma once

#include <algorithm>
#include <bit>
#include <cassert>

#include "coll/context.hpp"

namespace weft::coll {

// A buffer cut into consecutive slices, one for each rank.
struct Slices {
  Buffer whole;
  int parts;
  const Size* firsts = nullptr;  // parts + 1 element numbers; null to cut evenly

  Size first(int index) const {
    if (firsts) return firsts[index];
    return index * (whole.count / parts) + std::min<Size>(index, whole.count % parts);
  }
  Buffer range(int from, int to) const { return whole.elements(first(from), first(to) - first(from)); }
  Buffer operator[](int index) const { return range(index, index + 1); }

  // Visits `count` slices from `index` on, round the ring: as one buffer, or as two.
  template <class Visit>
  void for_run(int index, int count, const Visit& visit) const {
    const int before_end = std::min(count, parts - index);
    visit(range(index, index + before_end));
    if (before_end < count) visit(range(0, count - before_end));
  }
};

// `ranks` blocks like `first`, one after the other.
inline Slices slices_like(const Buffer& first, int ranks) {
  return {first.elements(0, first.count * ranks), ranks};
}

// The parts + 1 running totals of `size_of(index)`.
template <class SizeOf>
const Size* running_totals(const Context& context, int parts, const SizeOf& size_of) {
  Size* totals = context.table<Size>(parts + 1);
  totals[0] = 0;
  for (int index = 0; index < parts; ++index) totals[index + 1] = totals[index] + size_of(index);
  return totals;
}

// A rank's position in a binomial tree. Its subtree is the `span` ranks from itself on, round the ring. Its
// children are at the distances 1, 2, 4 and so on.
struct Binomial {
  Binomial(const Context& context, int root) {
    assert(root >= 0 && root < context.size);
    const int relative_rank = (context.rank - root + context.size) % context.size;
    const int lowest_bit = relative_rank & -relative_rank;
    span = relative_rank == 0 ? context.size : std::min(lowest_bit, context.size - relative_rank);
    parent = relative_rank == 0 ? no_process : context.after(-lowest_bit);
  }

  // The distance to that child, or 0 for a leaf.
  int farthest_child() const { return static_cast<int>(std::bit_floor(static_cast<unsigned>(span - 1))); }
  int span_of(int child) const { return std::min(child, span - child); }

  int span;
  int parent;  // `no_process` at the root
};

}  // namespace weft::coll
