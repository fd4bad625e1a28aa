// The collective algorithms among the ranks of one shared segment.
//
// A step has two halves. `publish_*` waits only if the segment has no room, and `read_*` waits for the ranks
// whose data it reads. A blocking call runs one after the other, and a nonblocking call polls in between.
#pragma once

#include "base/function_ref.hpp"
#include "coll/shapes.hpp"
#include "coll/shared/segment.hpp"

namespace weft::coll {

// The root of an allreduce.
inline constexpr int all_ranks = -1;

// The halves of a barrier. When the first returns on rank 0, all ranks have arrived with this `total`. The
// second broadcasts `data` from rank 0, which must know that no rank still reads any earlier step.
void segment_fan_in(Segment& segment, Size total = 0);
void segment_fan_out(Segment& segment, const Buffer& data = {});

// In the calls that only move data, the sender publishes the size, and the receivers go by that alone. A
// block above `largest` bytes is left to the caller, who sends it as a message.

// The root sends the first `bytes` of `data`. Returns that number on every rank.
Size segment_broadcast(Segment& segment, const Buffer& data, Size bytes, int root,
                       Size largest = too_many_bytes);
// Its step for the bytes from `offset` on.
void publish_broadcast(Segment& segment, const Buffer& data, Size bytes, int root, Size largest, Size offset);
Size read_broadcast(Segment& segment, const Buffer& data, Size bytes, int root, Size largest, Size offset);

// These return false, on all ranks alike, if they leave all blocks to the caller.
// `own` may be this rank's block itself.
bool segment_allgather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest);
// Its step for the bytes from `offset` on. The second half returns the most that another rank had left to
// send, which is above `largest` if the blocks are left to the caller.
bool publish_allgather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest, Size offset);
Size read_allgather(Segment& segment, const Blocks& blocks, Size largest, Size offset);
// `largest` is at most a data buffer. A scatter leaves the root's own block to the caller.
bool segment_scatter(Segment& segment, const Buffer& first_block, const Buffer& own, Size largest, int root);
bool publish_alltoall(Segment& segment, const Buffer& first_sent, const Buffer& first_received, Size largest);
bool read_alltoall(Segment& segment, const Buffer& first_received, Size largest);

// These decide block by block, and return true if this rank has larger ones to send or to receive. The root's
// own block is left to the caller.
void publish_gather(Segment& segment, const Buffer& own, Size largest, int root);
bool read_gather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest, int root);
bool publish_scatter(Segment& segment, const Blocks& blocks, Size largest, int root);
bool read_scatter(Segment& segment, const Buffer& own, Size largest, int root);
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
inline Size bytes_in_memory(const Buffer& values) { return values.count * values.type->extent(); }

// True if a flat reduction is an exchange, and takes no step.
inline bool is_exchange(const Segment& segment, const Buffer& input, int root) {
  return root == all_ranks && segment.can_exchange(bytes_in_memory(input));
}

// Reductions combine in the order of reduction_order.hpp. In this one, each rank that wants the result
// computes all of it, one fragment in each step. A root reduces one fragment while the others publish the
// next.
void segment_reduce_flat(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                         int root);
// Its step for a vector of one fragment.
void publish_reduce(Segment& segment, const Buffer& input, int root);
void read_reduce(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op, int root);
// Each rank reduces one slice of the vector.
void segment_reduce_sliced(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                           int root);
// Its step, in which a rank writes its input to the chunk `index` and reduces its slice of the previous one.
// The second half returns true if another step follows.
void publish_chunk(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op, int root,
                   Size index);
bool read_chunk(Segment& segment, const Buffer& input, const Buffer& result, int root, Size index);
// These two need a tree. In the first, the leader of each subtree combines its children's whole vectors,
// which must fit in a data buffer. In the second, each rank of the subtree combines a slice of them.
void segment_reduce_by_tree(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                            int root);
void segment_reduce_by_sliced_tree(Segment& segment, const Buffer& input, const Buffer& result,
                                   const Operation& op, int root);
// The first half of a flat reduce-scatter or scan. They have one step, so the input must fit in a data
// buffer.
void publish_vector(Segment& segment, const Buffer& input);
void read_reduce_scatter(Segment& segment, const Slices& input, const Buffer& result, const Operation& op);
// In place, `result` is the front of the input.
void segment_reduce_scatter_in_rounds(Segment& segment, const Slices& input, const Buffer& result,
                                      const Operation& op, bool is_in_place);
// These give the same bits as scan:doubling and scan:pipeline.
void read_scan(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
               bool is_exclusive);
void segment_scan_pipelined(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                            bool is_exclusive);

// The values of a reduction in the shared segment. Their datatype is predefined, and they lie there as they
// do in the program's memory.

// Values like those of `like`, in the segment or in a spare.
inline Buffer values_at(const std::byte* start, const Buffer& like) {
  return {const_cast<std::byte*>(start), like.count, like.type};
}

inline Buffer note_read(const Buffer& values) {
  note_read(values.base, bytes_in_memory(values));
  return values;
}
inline void note_write(const Buffer& values) { note_write(values.base, bytes_in_memory(values)); }

// The padding of a pair such as MPI_DOUBLE_INT belongs to the program, and is not copied.
[[gnu::always_inline]] inline void move_values(const Buffer& from, const Buffer& to) {
  note_read(from);
  if (const auto source = from.host_bytes(), target = to.host_bytes(); source && target)
    copy_bytes(target->data(), source->data(), std::ssize(*source));
  else
    copy(from, to, from.size());
  note_write(to);
}

inline void write_values(Segment& segment, std::byte* space, const Buffer& values) {
  if (values.type->is_dense())
    segment.pack(space, values, 0, values.size());
  else
    move_values(values, values_at(space, values));
}

inline void publish_values(Segment& segment, const Buffer& values, Size total) {
  write_values(segment, segment.open(bytes_in_memory(values)), values);
  segment.publish(total);
}

}  // namespace weft::coll
