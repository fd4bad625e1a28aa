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
  // How many buffers a Combination needs for partial results.
  int spares() const { return count + pairs > 2 ? levels() + 1 : 0; }

  int count;
  int pairs;
};

// Combines the values of all ranks, on a rank that can read them all. `value(rank)` and `spare(index)` return
// buffers like the result.
template <class Value, class Spare>
class Combination {
 public:
  Combination(ActiveCall& active, const Operation& op, const Value& value, const Spare& spare)
      : active_(active), op_(op), value_(value), spare_(spare) {}

  // `result` may be one of the values.
  void over(int ranks, const Buffer& result) const {
    assert(ranks >= 2);
    if (ranks == 2) return active_.apply(op_, value_(0), value_(1), result);
    const VirtualRanks all(ranks);
    const int half = all.count / 2;
    const Buffer right = subtree(all, half, half, 0);
    active_.apply(op_, subtree(all, 0, half, 1), right, result);
  }

 private:
  // Combines `width` virtual ranks from `first` on. It may use the spares from `spare` on.
  Buffer subtree(const VirtualRanks& all, int first, int width, int spare) const {
    const int rank = all.real_rank(first);
    if (width == 1 && !all.is_paired(rank)) return value_(rank);
    const Buffer right = width == 1 ? value_(rank + 1) : subtree(all, first + width / 2, width / 2, spare);
    const Buffer left = width == 1 ? value_(rank) : subtree(all, first, width / 2, spare + 1);
    const Buffer out = spare_(spare);
    active_.apply(op_, left, right, out);
    return out;
  }

  ActiveCall& active_;
  const Operation& op_;
  const Value& value_;
  const Spare& spare_;
};

}  // namespace weft::coll
