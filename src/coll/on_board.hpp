// The collectives among the ranks of one board.
#pragma once

#include "base/function_ref.hpp"
#include "coll/board.hpp"
#include "coll/shapes.hpp"

namespace weft::coll {

// In place of a root.
inline constexpr int everyone = -1;

// In the calls that only move data, the sender posts the size, and the receivers go by that alone. A block
// above `largest` bytes is left to the caller, who sends it as a message.

// The root sends the first `bytes` of `data`. Returns that number on every rank.
Size board_broadcast(Board& board, const Buffer& data, Size bytes, int root, Size largest = too_many_bytes);

// These return false, on all ranks alike, if they leave all blocks to the caller.
// `own` may be this rank's block itself. `largest` may be a limit only between two ranks.
bool board_allgather(Board& board, const Buffer& own, const Blocks& blocks, Size largest);
// `largest` is at most a tray. The root's own block is left to the caller.
bool board_scatter(Board& board, const Buffer& first_block, const Buffer& own, Size largest, int root);
bool board_alltoall(Board& board, const Buffer& first_sent, const Buffer& first_received, Size largest);

// These decide block by block, and return true if this rank has larger ones to send or to receive. The root's
// own block is left to the caller.
bool gather_small_blocks(Board& board, const Buffer& own, const Blocks& blocks, Size largest, int root);
bool scatter_small_blocks(Board& board, const Blocks& blocks, const Buffer& own, Size largest, int root);
// The two halves of an all-to-all. The second calls `on_small` with each rank that posted its block although
// this rank expected a larger one.
bool post_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest);
void collect_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest,
                          FunctionRef<void(int)> on_small);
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
