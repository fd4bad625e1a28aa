// The barrier and the reductions of a segment that has a tree. No rank reads more than its children.

#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {
namespace {

// Waits for the children of each subtree that this rank leads, from the bottom up, and then calls
// `on_arrival` with the subtree. The children publish the step that this rank takes next.
template <class OnArrival>
void await_led_subtrees(Segment& segment, int root, Size total, const OnArrival& on_arrival) {
  const auto led = segment.tree()->led_subtrees(root);
  for (const Subtree* subtree : led) {
    segment.await_ahead(segment.tree()->other_leaders(*subtree, root), led.back()->first, led.back()->end,
                        total);
    on_arrival(*subtree);
  }
}

// Combines the values of consecutive subtrees that together make one, and returns where the result is. `out`
// may be one of the values. It may use the spares from `spare` on.
template <class ValueOf>
Buffer combine_subtrees(const Segment& segment, const Operation& op, std::span<const Subtree> parts,
                        const ValueOf& value_of, const Buffer& out, int spare) {
  if (parts.size() == 1) return note_read(value_of(parts.front()));
  const int middle = segment.tree()->middle(parts.front().first, parts.back().end);
  const std::size_t count = std::ranges::find(parts, middle, &Subtree::first) - parts.begin();
  const auto combine = [&](std::span<const Subtree> side, int index) {
    return combine_subtrees(segment, op, side, value_of, values_at(segment.spare(index), out), index);
  };
  const Buffer right = combine(parts.subspan(count), spare);
  segment.active().apply(op, combine(parts.first(count), spare + 1), right, out);
  return out;
}

// The elements of a chunk that this rank combines for a subtree. Slices are whole cache lines. If there are
// fewer slices than ranks, they go to ranks that are evenly spaced.
std::pair<Size, Size> own_slice(const Segment& segment, const Subtree& subtree, const Buffer& chunk) {
  const Size ranks = subtree.end - subtree.first, position = segment.rank - subtree.first;
  const Size bytes = std::max(divide_up(bytes_in_memory(chunk), ranks), segment.policy.coll_tree_slice_min);
  const Size each = divide_up(round_up(bytes, 2 * cache_line), chunk.type->extent());
  const Size slices = divide_up(chunk.count, each), slice = divide_up(position * slices, ranks);
  if (slice * ranks / slices != position) return {};
  return {slice * each, std::min(each, chunk.count - slice * each)};
}

}  // namespace

void segment_fan_in(Segment& segment, Size total) {
  if (segment.tree()) await_led_subtrees(segment, 0, total, [](const Subtree&) {});
  segment.arrive(total);
  if (!segment.tree() && segment.rank == 0) segment.await_all();
}

void segment_fan_out(Segment& segment, const Buffer& data) {
  segment_broadcast(segment, data, data.size(), 0);
  if (data.size() <= segment.buffer_capacity) segment.note_all_reached_previous();
}

void segment_reduce_by_tree(Segment& segment, const Buffer& input, const Buffer& result, const Operation& op,
                            int root) {
  const int top = root == all_ranks ? 0 : root;
  const Size bytes = bytes_in_memory(input);
  assert(bytes <= segment.buffer_capacity);
  const Buffer out = segment.rank == top ? result : values_at(segment.spare(0), input);
  Buffer so_far = input;
  const auto value_of = [&](const Subtree& child) {
    return child.has(segment.rank) ? so_far : values_at(segment.data_ahead(child.leader(top), bytes), input);
  };
  await_led_subtrees(segment, top, bytes, [&](const Subtree& subtree) {
    so_far = combine_subtrees(segment, op, segment.tree()->children(subtree), value_of, out, 1);
  });
  if (segment.rank == top)
    segment.arrive(bytes);
  else
    publish_values(segment, so_far, bytes);
  if (root == all_ranks) segment_fan_out(segment, result);
}

// The vector moves up the tree in chunks, one level in each round, and a barrier ends the round. Each subtree
// has two cells, which hold its values of the even and the odd chunks.
void segment_reduce_by_sliced_tree(Segment& segment, const Buffer& input, const Buffer& result,
                                   const Operation& op, int root) {
  const NodeTree& tree = *segment.tree();
  const std::span<const Subtree> subtrees = tree.subtrees();
  const MutableBytes area = segment.all_reduction_buffers();
  const Size cell_size = std::ssize(area) / (2 * std::ssize(subtrees)) / (2 * cache_line) * (2 * cache_line);
  const Size most = cell_size / input.type->extent(), chunks = divide_up(input.count, most);
  const auto chunk_of = [&](const Buffer& vector, Size chunk) {
    return vector.elements(chunk * most, std::min(most, vector.count - chunk * most));
  };
  const auto cell = [&](const Subtree& subtree, Size chunk) {
    return values_at(&area[(2 * (&subtree - subtrees.data()) + chunk % 2) * cell_size],
                     chunk_of(input, chunk));
  };
  const auto work_on = [&](const Subtree& subtree, Size chunk) {
    if (subtree.child_count == 0) return move_values(chunk_of(input, chunk), cell(subtree, chunk));
    const std::pair<Size, Size> slice = own_slice(segment, subtree, chunk_of(input, chunk));
    if (slice.second == 0) return;
    const auto slice_of = [&](const Subtree& of) {
      return cell(of, chunk).elements(slice.first, slice.second);
    };
    note_write(combine_subtrees(segment, op, tree.children(subtree), slice_of, slice_of(subtree), 0));
  };

  // In each round, `done` is the chunk that reaches the top.
  for (Size done = -subtrees.back().depth; done < chunks; ++done) {
    for (const Subtree* subtree : tree.path())
      if (const Size chunk = done + subtree->depth; chunk >= 0 && chunk < chunks) work_on(*subtree, chunk);
    segment_fan_in(segment, bytes_in_memory(input));
    segment_fan_out(segment);
    if (done >= 0 && (root == all_ranks || root == segment.rank))
      move_values(cell(subtrees.front(), done), chunk_of(result, done));
  }
}

}  // namespace weft::coll
