// Reductions and scans in the shared segment. Their datatypes are predefined.

#include "coll/reduction_order.hpp"
#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {
namespace {

template <class ValueOf>
void combine_all(const Segment& segment, const Operation& op, const Buffer& result, const ValueOf& value_of) {
  const auto spare = [&](int index) { return values_at(segment.spare(index), result); };
  const auto read = [&](int rank) { return note_read(value_of(rank)); };
  if (result.count > 0) combine_ranks(segment.active(), op, segment.size, read, spare, result);
  note_write(result);
}

Buffer published_by(const Segment& segment, int rank, const Buffer& like) {
  return values_at(segment.read(rank, bytes_in_memory(like)), like);
}

// Combines the published values of the `width` ranks that end with `last`, as far as there are any. It may
// use the spares from `spare` on.
Buffer combine_up_to(const Segment& segment, const Operation& op, const Buffer& like, int last, int width,
                     int spare) {
  if (width == 1) return note_read(published_by(segment, last, like));
  const Buffer right = combine_up_to(segment, op, like, last, width / 2, spare);
  if (last < width / 2) return right;
  const Buffer out = values_at(segment.spare(spare), like);
  segment.active().apply(op, combine_up_to(segment, op, like, last - width / 2, width / 2, spare + 1), right,
                         out);
  return out;
}

// The part of a vector that a sliced reduction handles at a time. A rank's reduction buffer has one cell for
// its input to each other rank's slice.
//
// A slice's result replaces the input in the cell of the next rank. Between two ranks each cache line then
// goes there and back and is never in both caches, which takes half the time of answering in other lines.
class ReductionChunk {
 public:
  // Empty if the vector has no chunk of this index.
  static Buffer part_of(const Segment& segment, const Buffer& vector, Size index) {
    const Size largest_cell = segment.buffer_capacity / (segment.size - 1) / cache_line * cache_line;
    const Size most = largest_cell / vector.type->extent() * segment.size;
    return vector.elements(index * most, std::clamp<Size>(vector.count - index * most, 0, most));
  }

  ReductionChunk(Segment& segment, const Buffer& input, const Buffer& result, Size index, int buffer)
      : segment_(&segment),
        buffer_(buffer),
        input_{part_of(segment, input, index), segment.size},
        result_{part_of(segment, result, index), segment.size},
        cell_size_(round_up(bytes_in_memory(input_[0]), cache_line)) {}

  void write_input() const {
    for (int slice = 0; slice < segment_->size; ++slice) {
      if (slice == segment_->rank) continue;
      if (const auto run = input_[slice].host_bytes(); run && !is_simulated)
        copy_to_shared(segment_->policy, cell(segment_->rank, slice), run->data(), std::ssize(*run),
                       stores());
      else
        move_values(input_[slice], values_at(cell(segment_->rank, slice), input_[slice]));
    }
  }

  void reduce_own_slice(const Operation& op, bool keeps_result) const {
    const int slice = segment_->rank;
    const Buffer own = input_[slice];
    combine_all(*segment_, op, values_at(result_cell(slice), own),
                [&](int rank) { return rank == slice ? own : values_at(cell(rank, slice), own); });
    if (keeps_result) read_result(slice);
  }

  void read_other_results(bool is_only_reader) const {
    for (int slice = 0; slice < segment_->size; ++slice) {
      if (slice == segment_->rank) continue;
      if (const auto run = result_[slice].host_bytes(); run && is_only_reader && !is_simulated)
        copy_from_shared(segment_->policy, run->data(), result_cell(slice), std::ssize(*run), stores());
      else
        read_result(slice);
    }
  }

 private:
  Stores stores() const {
    const NodePolicy& policy = segment_->policy;
    return segment_->size == 2 ? stores_for_own_lines(policy, cell_size_) : stores_for(policy, cell_size_);
  }
  std::byte* cell(int owner, int slice) const {
    assert(cell_size_ * (segment_->size - 1) <= segment_->buffer_capacity);
    return segment_->reduction_buffer(owner, buffer_) + (slice - (slice > owner ? 1 : 0)) * cell_size_;
  }
  std::byte* result_cell(int slice) const { return cell((slice + 1) % segment_->size, slice); }
  void read_result(int slice) const {
    move_values(values_at(result_cell(slice), result_[slice]), result_[slice]);
  }

  Segment* segment_;
  int buffer_;
  Slices input_, result_;
  Size cell_size_;
};

[[gnu::always_inline]] inline void exchange_values(Segment& segment, const Buffer& input) {
  const Size bytes = bytes_in_memory(input);
  move_values(input, values_at(segment.open_exchange(), input));
  segment.publish_exchange(bytes);
}

[[gnu::always_inline]] inline void reduce_exchanged(Segment& segment, const Buffer& input,
                                                    const Buffer& result, const Operation& op) {
  const Buffer other = values_at(segment.await_exchange(bytes_in_memory(input)), input);
  segment.active().apply(op, segment.rank == 0 ? input : other, segment.rank == 0 ? other : input, result);
}

// `left` is the size of this fragment and the later ones.
[[gnu::always_inline]] inline void publish_fragment(Segment& segment, const Buffer& own, Size left,
                                                    int root) {
  if (root == segment.rank) return segment.arrive(left);
  publish_values(segment, own, left);
}

[[gnu::always_inline]] inline void reduce_fragment(Segment& segment, const Buffer& own, Size left,
                                                   const Buffer& result, const Operation& op) {
  segment.await_all(left);
  const auto reading = segment.reading(segment.rank == 0 ? 1 : 0, bytes_in_memory(own));
  combine_all(segment, op, result,
              [&](int rank) { return rank == segment.rank ? own : published_by(segment, rank, own); });
}

}  // namespace

void segment_reduce_flat(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                         int root) {
  if (is_exchange(segment, input, root)) {
    exchange_values(segment, input);
    return reduce_exchanged(segment, input, result, op);
  }
  const Size fragment = segment.buffer_capacity / 2;
  const Size most = bytes_in_memory(input) <= fragment ? input.count : fragment / input.type->extent();
  for (Size first = 0; first < input.count; first += most) {
    const Buffer own = input.elements(first, std::min(most, input.count - first));
    const Size left = (input.count - first) * input.type->extent();
    publish_fragment(segment, own, left, root);
    if (root == all_ranks || root == segment.rank)
      reduce_fragment(segment, own, left, result.elements(first, own.count), op);
  }
}

[[gnu::flatten]] void publish_reduce(Segment& segment, const Buffer& input, int root) {
  if (is_exchange(segment, input, root)) return exchange_values(segment, input);
  publish_fragment(segment, input, bytes_in_memory(input), root);
}

[[gnu::flatten]] void read_reduce(Segment& segment, const Buffer& input, const Buffer& result,
                                  const Operation& op, int root) {
  if (is_exchange(segment, input, root))
    reduce_exchanged(segment, input, result, op);
  else if (root == all_ranks || root == segment.rank)
    reduce_fragment(segment, input, bytes_in_memory(input), result, op);
}

void segment_reduce_sliced(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                           int root) {
  Size index = 0;
  do publish_chunk(segment, input, result, op, root, index);
  while (read_chunk(segment, input, result, root, index++));
}

void publish_chunk(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op, int root,
                   Size index) {
  if (index > 0)
    ReductionChunk(segment, input, result, index - 1, segment.latest_reduction_buffer())
        .reduce_own_slice(op, root == all_ranks || root == segment.rank);
  if (ReductionChunk::part_of(segment, input, index).count > 0)
    ReductionChunk(segment, input, result, index, segment.next_reduction_buffer()).write_input();
  segment.arrive(bytes_in_memory(input));
}

bool read_chunk(Segment& segment, const Buffer& input, const Buffer& result, int root, Size index) {
  segment.await_all(bytes_in_memory(input));
  if (index > 0 && (root == all_ranks || root == segment.rank))
    ReductionChunk(segment, input, result, index - 1, segment.latest_reduction_buffer())
        .read_other_results(root != all_ranks || segment.size == 2);
  segment.advance_reduction_buffer();  // only now, so that ranks whose calls mismatch keep the same buffers
  return ReductionChunk::part_of(segment, input, index).count > 0;
}

void publish_vector(Segment& segment, const Buffer& input) {
  publish_values(segment, input, bytes_in_memory(input));
}

void read_reduce_scatter(Segment& segment, const Slices& input, const Buffer& result, const Operation& op) {
  const Size first = input.first(segment.rank);
  segment.await_all(bytes_in_memory(input.whole));
  combine_all(segment, op, result, [&](int rank) {
    return published_by(segment, rank, input.whole).elements(first, result.count);
  });
}

// In each round a rank publishes the next fragment of every slice, each in one cell of a data buffer.
void segment_reduce_scatter_in_rounds(Segment& segment, const Slices& input, const Buffer& result,
                                      const Operation& op, bool is_in_place) {
  const Size cell_size = segment.buffer_capacity / segment.size / (2 * cache_line) * (2 * cache_line);
  const Size most = cell_size / result.type->extent();
  const auto fragment = [&](const Buffer& slice, Size first) {
    return slice.elements(first, std::clamp<Size>(slice.count - first, 0, most));
  };
  Size longest = 0;
  for (int slice = 0; slice < segment.size; ++slice) longest = std::max(longest, input[slice].count);

  for (Size first = 0; first < longest; first += most) {
    std::byte* buffer = segment.open(segment.buffer_capacity);
    for (int slice = 0; slice < segment.size; ++slice) {
      const Buffer values = fragment(input[slice], first);
      // In place, the result may overlap this rank's own values, so those are read from the copy too.
      if (values.count > 0 && (slice != segment.rank || is_in_place))
        write_values(segment, buffer + slice * cell_size, values);
    }
    segment.publish(bytes_in_memory(input.whole));
    segment.await_all(bytes_in_memory(input.whole));
    const Buffer out = fragment(result, first);
    combine_all(segment, op, out, [&](int rank) {
      if (rank == segment.rank && !is_in_place) return fragment(input[rank], first);
      return values_at(segment.read(rank, segment.buffer_capacity) + segment.rank * cell_size, out);
    });
  }
}

void read_scan(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
               bool is_exclusive) {
  segment.await_lower(bytes_in_memory(input));
  std::optional<Buffer> so_far = is_exclusive ? std::nullopt : std::optional(input);
  for (int width = 1; width <= segment.rank; width *= 2) {
    const Buffer earlier = combine_up_to(segment, op, input, segment.rank - width, width, 0);
    if (so_far) segment.active().apply(op, earlier, *so_far, result);
    so_far = so_far ? result : earlier;
  }
  if (so_far && so_far->base != result.base) move_values(*so_far, result);
}

// Each rank passes a fragment on to the next rank while it waits for the fragment that follows.
void segment_scan_pipelined(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                            bool is_exclusive) {
  const Size most =
      std::min(segment.policy.coll_scan_fragment, segment.buffer_capacity) / input.type->extent();
  const bool is_first = segment.rank == 0, is_last = segment.rank == segment.size - 1;
  for (Size first = 0; first < input.count; first += most) {
    const Size count = std::min(most, input.count - first);
    const Buffer own = input.elements(first, count), out = result.elements(first, count);
    const Size total = (input.count - first) * input.type->extent();
    std::byte* space = segment.open(is_last ? 0 : bytes_in_memory(own));
    if (!is_first) segment.await_ahead(segment.rank - 1, total);
    const Buffer earlier =
        is_first ? own
                 : note_read(values_at(segment.data_ahead(segment.rank - 1, bytes_in_memory(own)), own));
    if (is_first)
      write_values(segment, space, own);
    else if (!is_last)
      segment.active().apply(op, earlier, own, values_at(space, own));
    if (!is_first && !is_last) note_write(space, bytes_in_memory(own));
    segment.publish(total);

    if (is_exclusive) {
      if (!is_first) move_values(earlier, out);
    } else if (is_last) {
      segment.active().apply(op, earlier, own, out);
    } else if (!is_first || own.base != out.base) {
      move_values(is_first ? own : values_at(space, own), out);
    }
  }
}

}  // namespace weft::coll
