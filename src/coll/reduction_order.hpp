// The one order in which reductions combine the ranks' values, whatever the algorithm.
//
// The lowest ranks pair up until a power of two of "virtual ranks" is left, each of which stands for one rank
// or two. Virtual ranks then combine as a balanced tree, neighbours first, so six ranks give
// ((0 1) (2 3)) (4 5). The lower rank is always the left operand, so operations need not commute, and all
// algorithms give the same bits.
#pragma once

#include <bit>

#include "coll/call_signature.hpp"

namespace weft::coll {

struct VirtualRanks {
  explicit VirtualRanks(int ranks)
      : count(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))), pairs(ranks - count) {}

  int of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
  // Of a pair, the lower rank, which does the pair's work.
  int real_rank(int index) const { return index < pairs ? 2 * index : index + pairs; }
  bool is_paired(int rank) const { return rank < 2 * pairs; }
  int levels() const { return std::countr_zero(static_cast<unsigned>(count)); }
  // How many buffers combine_ranks needs for partial results.
  int spares() const { return count + pairs > 2 ? levels() + 1 : 0; }

  int count;
  int pairs;
};

// Combines the values of all ranks, on a rank that can read them all. `value(rank)` and `spare(index)` return
// buffers like `result`, which may be one of the values.
void combine_ranks(ActiveCall& active, const Operation& op, int ranks, const auto& value, const auto& spare,
                   const Buffer& result) {
  assert(ranks >= 2);
  if (ranks == 2) return active.apply(op, value(0), value(1), result);
  const VirtualRanks all(ranks);
  // Combines `width` virtual ranks from `first` on. It may use the spares from `unused` on.
  const auto subtree = [&](const auto& self, int first, int width, int unused) -> Buffer {
    const int rank = all.real_rank(first);
    if (width == 1 && !all.is_paired(rank)) return value(rank);
    const Buffer right = width == 1 ? value(rank + 1) : self(self, first + width / 2, width / 2, unused);
    const Buffer left = width == 1 ? value(rank) : self(self, first, width / 2, unused + 1);
    const Buffer out = spare(unused);
    active.apply(op, left, right, out);
    return out;
  };
  const Buffer right = subtree(subtree, all.count / 2, all.count / 2, 0);
  active.apply(op, subtree(subtree, 0, all.count / 2, 1), right, result);
}

}  // namespace weft::coll
