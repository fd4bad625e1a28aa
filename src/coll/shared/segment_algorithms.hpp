// The collective algorithms among the ranks of one shared segment.
#pragma once

#include "base/function_ref.hpp"
#include "coll/shapes.hpp"
#include "coll/shared/segment.hpp"

namespace weft::coll {

// The root of an allreduce.
inline constexpr int all_ranks = -1;

// In the calls that only move data, the sender publishes the size, and the receivers go by that alone. A
// block above `largest` bytes is left to the caller, who sends it as a message.

// The root sends the first `bytes` of `data`. Returns that number on every rank.
Size segment_broadcast(Segment& segment, const Buffer& data, Size bytes, int root,
                       Size largest = too_many_bytes);

// These return false, on all ranks alike, if they leave all blocks to the caller.
// `own` may be this rank's block itself. `largest` may be a limit only between two ranks.
bool segment_allgather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest);
// `largest` is at most a data buffer. A scatter leaves the root's own block to the caller.
bool segment_scatter(Segment& segment, const Buffer& first_block, const Buffer& own, Size largest, int root);
bool segment_alltoall(Segment& segment, const Buffer& first_sent, const Buffer& first_received, Size largest);

// These decide block by block, and return true if this rank has larger ones to send or to receive. The root's
// own block is left to the caller.
bool gather_small_blocks(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest, int root);
bool scatter_small_blocks(Segment& segment, const Blocks& blocks, const Buffer& own, Size largest, int root);
// The two halves of an all-to-all. The second calls `on_small` with each rank that published its block
// although this rank expected a large one.
bool publish_small_blocks(Segment& segment, const Blocks& send, const Blocks& receive, Size largest);
void collect_small_blocks(Segment& segment, const Blocks& send, const Blocks& receive, Size largest,
                          FunctionRef<void(int)> on_small);

// Values lie in the segment as they do in memory. Only for a predefined type is that layout the same on all
// ranks.
inline bool has_common_layout(const Buffer& vector) {
  return vector.type->is_predefined() && vector.size() > 0;
}

// Reductions combine in the order of reduction_order.hpp. In this one, each rank that wants the result
// computes all of it, one fragment in each step. A root reduces one fragment while the others publish the
// next.
void segment_reduce_flat(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                         int root);
// Each rank reduces one slice of the vector.
void segment_reduce_sliced(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                           int root);
// One step, so the input must fit in a data buffer.
void segment_reduce_scatter_flat(Segment& segment, const Slices& input, const Buffer& result,
                                 const Operation& op);
// In place, `result` is the front of the input.
void segment_reduce_scatter_in_rounds(Segment& segment, const Slices& input, const Buffer& result,
                                      const Operation& op, bool is_in_place);
// These give the same bits as scan:doubling and scan:pipeline.
void segment_scan_flat(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                       bool is_exclusive);
void segment_scan_pipelined(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                            bool is_exclusive);

}  // namespace weft::coll
