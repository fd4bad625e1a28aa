// The one order in which reductions combine the ranks' values, whatever the algorithm.
//
// The first ranks pair up, as many as it takes to leave a power of two of seats, each with one rank or
// two. Seats then combine as a balanced tree, neighbours first: six ranks give ((0 1) (2 3)) (4 5). Left
// stays left, so operations need not commute, and all algorithms give the same bits.
#pragma once

#include <bit>

#include "base/function_ref.hpp"
#include "coll/signature.hpp"

namespace weft::coll {

struct Seats {
  explicit Seats(int ranks)
      : count(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))), pairs(ranks - count) {}

  int of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
  // Its first rank, which acts for it.
  int rank_at(int seat) const { return seat < pairs ? 2 * seat : seat + pairs; }
  bool is_paired(int rank) const { return rank < 2 * pairs; }
  int levels() const { return std::countr_zero(static_cast<unsigned>(count)); }

  int count;
  int pairs;
};

// Combines the values of two or more ranks where all are at hand.
class Combination {
 public:
  // How many buffers like the result it needs for partial results.
  static int spares_for(int ranks) { return ranks > 2 ? Seats(ranks).levels() + 1 : 0; }

  Combination(NumberedCall& turn, const Operation& op, const Buffer& result,
              FunctionRef<const void*(int rank)> value, FunctionRef<void*(int index)> spare)
      : turn_(turn), op_(op), result_(result), value_(value), spare_(spare) {}

  // The result may be one of the values.
  void over(int ranks) const {
    if (ranks == 2) return apply(value_(0), value_(1), result_.base);
    const Seats seats(ranks);
    const int half = seats.count / 2;
    const void* right = subtree(seats, half, half, 0);
    apply(subtree(seats, 0, half, 1), right, result_.base);
  }

 private:
  void apply(const void* left, const void* right, void* out) const {
    const auto at = [&](const void* base) {
      return Buffer{const_cast<void*>(base), result_.count, result_.type};
    };
    turn_.apply(op_, at(left), at(right), at(out));
  }

  // May use the spares from `spare` on.
  const void* subtree(const Seats& seats, int first, int width, int spare) const {
    const int rank = seats.rank_at(first);
    if (width == 1 && !seats.is_paired(rank)) return value_(rank);
    const void* right = width == 1 ? value_(rank + 1) : subtree(seats, first + width / 2, width / 2, spare);
    const void* left = width == 1 ? value_(rank) : subtree(seats, first, width / 2, spare + 1);
    void* out = spare_(spare);
    apply(left, right, out);
    return out;
  }

  NumberedCall& turn_;
  const Operation& op_;
  const Buffer result_;
  const FunctionRef<const void*(int)> value_;
  const FunctionRef<void*(int)> spare_;
};

}  // namespace weft::coll
