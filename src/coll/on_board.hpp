// The collectives among the ranks of one board.
#pragma once

#include "coll/board.hpp"
#include "coll/shapes.hpp"

namespace weft::coll {

// In place of a root.
inline constexpr int everyone = -1;

void board_broadcast(Board& board, const Buffer& data, int root);
// `largest` is the size of the largest block. `own` may be this rank's block itself.
void board_gather(Board& board, const Buffer& own, const Blocks& blocks, Size largest, int root);
// To all, for blocks whose sizes are not part of the call's signature.
void board_allgatherv(Board& board, const Buffer& own, const Blocks& blocks, Size largest);

// For blocks that fit in a tray. `own` may be the root's block itself.
void board_scatter(Board& board, const Buffer& first_block, const Buffer& own, int root);
// For blocks that fit in a tray together.
void board_alltoall(Board& board, const Buffer& first_sent, const Buffer& first_received);

// In the v forms only the two ranks of a block know its size. These move the blocks up to `largest` bytes,
// but for each rank's own, and return true if this rank has larger ones to send or to receive.
bool gather_small_blocks(Board& board, const Buffer& own, const Blocks& blocks, Size largest, int root);
bool scatter_small_blocks(Board& board, const Blocks& blocks, const Buffer& own, Size largest, int root);
// The two halves of an all-to-all.
bool post_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest);
void collect_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest);
// The most that `largest` may be where one rank posts for all.
inline Size most_for_each_rank(const Board& board) {
  return std::max<Size>(0, Board::tray_capacity / (board.size - 1) - 2 * cache_line);
}

// Reductions follow bracketing.hpp. Values lie on the board as they do in memory, which only for predefined
// types is sure to be the same on all ranks.
inline bool fits_on_board(const Buffer& vector) { return vector.type->is_predefined() && vector.size() > 0; }

// Each rank that wants the result computes all of it, for a vector that fits in a tray.
void board_reduce_whole(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                        int root);
void board_reduce_scatter(Board& board, const Slices& input, const Buffer& result, const Operation& op);
// For a vector of any length. In place, `result` is the front of the input.
void board_reduce_scatter_in_rounds(Board& board, const Slices& input, const Buffer& result,
                                    const Operation& op, bool is_in_place);
// For a vector that fits in a tray. It brackets as the scan by doubling does.
void board_scan(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                bool is_exclusive);
// For a vector of any length. It brackets as the scan by pipeline does.
void board_scan_in_chain(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                         bool is_exclusive);
// The root reduces each stretch of the vector while the others post the next.
void board_reduce_in_stretches(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                               int root);
// Each rank computes one slice.
void board_reduce_sliced(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                         int root);

}  // namespace weft::coll
