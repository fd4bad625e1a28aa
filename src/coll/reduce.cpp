// MPI_Reduce and MPI_Allreduce by messages.
#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/reduction_order.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Up the tree of reduction_order.hpp. A subtree's value is held by the root if that is in the subtree, and
// otherwise by the subtree's first rank.
Steps reduce_by_tree(Context context, Buffer input, Buffer result, const Operation& op, int root) {
  const VirtualRanks virtual_ranks(context.size);
  const auto holder = [root](int first, int end) { return first <= root && root < end ? root : first; };
  Buffer partial = input;
  Buffer incoming;
  // Width 1 joins the two ranks of a pair.
  for (int width = virtual_ranks.is_paired(context.rank) ? 1 : 2; width <= virtual_ranks.count; width *= 2) {
    const int first_virtual = virtual_ranks.of(context.rank) & -width;
    const int first = virtual_ranks.real_rank(first_virtual);
    const int middle = width == 1 ? first + 1 : virtual_ranks.real_rank(first_virtual + width / 2);
    const int end = virtual_ranks.real_rank(first_virtual + width);
    if (holder(first, end) != context.rank) {
      co_await context.put(holder(first, end), partial);
      co_return;
    }
    if (!incoming.count) {
      incoming = context.scratch(input.count, *input.type);
      if (context.rank != root) result = context.scratch(input.count, *input.type);
    }
    const bool is_left = context.rank < middle;
    co_await context.get(is_left ? middle : first, incoming);
    context.combine(op, partial, incoming, is_left, result);
    partial = result;
  }
  context.copy(partial, result);
}

// Rabenseifner: each rank reduces one slice, and the root collects them.
Steps reduce_by_splitting(Context context, Buffer input, Buffer result, const Operation& op, int root) {
  const Slices inputs{input, context.size};
  const Slices results{result, context.size};
  const Buffer own =
      context.rank == root ? results[root] : context.scratch(inputs[context.rank].count, *input.type);
  co_await reduce_scatter(context, inputs, own, op);
  if (context.rank == root)
    co_await receive_blocks(context, results, root);
  else
    co_await context.put(unless_empty(own, root), own);
}

// Inside each node, then among the leaders, and last from its leader to the root.
Steps reduce_by_nodes(Context context, const Nodes& nodes, Buffer input, Buffer result, const Operation& op,
                      int root) {
  const Context here = context.among(nodes.here());
  const Buffer partial =
      nodes.leaders() && context.rank != root ? context.scratch(input.count, *input.type) : result;
  co_await reduce(here, input, partial, op, 0);
  if (nodes.leaders()) {
    co_await reduce(context.among(*nodes.leaders()), partial, partial, op, nodes.leader_of(root));
    const int root_here = nodes.rank_here(root).value_or(0);
    if (root_here != 0) co_await here.put(root_here, partial);
  } else if (context.rank == root) {
    co_await here.get(0, result);
  }
}

// Recursive doubling: virtual ranks swap partial results at the distances 1, 2, 4 and so on, and both combine
// them.
Steps allreduce_by_doubling(Context context, Buffer input, Buffer result, const Operation& op) {
  const VirtualRanks virtual_ranks(context.size);
  const int virtual_rank = virtual_ranks.of(context.rank);
  if (virtual_ranks.real_rank(virtual_rank) != context.rank) {
    co_await context.put(context.rank - 1, input);
    co_await context.get(context.rank - 1, result);
    co_return;
  }
  const Buffer incoming = context.scratch(input.count, *input.type);
  Buffer partial = input;
  if (virtual_ranks.is_paired(context.rank)) {
    co_await context.get(context.rank + 1, incoming);
    context.combine(op, partial, incoming, true, result);
    partial = result;
  }
  for (int distance = 1; distance < virtual_ranks.count; distance *= 2) {
    const int partner = virtual_ranks.real_rank(virtual_rank ^ distance);
    co_await context.exchange(partner, partial, partner, incoming);
    context.combine(op, partial, incoming, context.rank < partner, result);
    partial = result;
  }
  if (virtual_ranks.is_paired(context.rank)) co_await context.put(context.rank + 1, result);
}

// Rabenseifner: each rank reduces one slice, and all gather them.
Steps allreduce_by_splitting(Context context, Buffer input, Buffer result, const Operation& op) {
  const Slices inputs{input, context.size};
  const Slices results{result, context.size};
  co_await reduce_scatter(context, inputs, results[context.rank], op);
  co_await allgather(context, results);
}

Steps allreduce_by_nodes(Context context, const Nodes& nodes, Buffer input, Buffer result,
                         const Operation& op) {
  const Context here = context.among(nodes.here());
  co_await reduce(here, input, result, op, 0);
  if (nodes.leaders()) co_await allreduce(context.among(*nodes.leaders()), result, result, op);
  co_await broadcast(here, result, 0);
}

}  // namespace

Steps reduce(Context context, Buffer input, Buffer result, const Operation& op, int root) {
  if (input.size() == 0) return {};
  switch (choose(context.team, Kind::reduce, input.size(), &op)) {
    case Algorithm::nodes: return reduce_by_nodes(context, *context.team.nodes(), input, result, op, root);
    case Algorithm::split: return reduce_by_splitting(context, input, result, op, root);
    default: return reduce_by_tree(context, input, result, op, root);
  }
}

Steps allreduce(Context context, Buffer input, Buffer result, const Operation& op) {
  if (context.size == 1) context.copy(input, result);
  if (context.size == 1 || input.size() == 0) return {};
  switch (choose(context.team, Kind::allreduce, input.size(), &op)) {
    case Algorithm::nodes: return allreduce_by_nodes(context, *context.team.nodes(), input, result, op);
    case Algorithm::split: return allreduce_by_splitting(context, input, result, op);
    default: return allreduce_by_doubling(context, input, result, op);
  }
}

Steps within(Context context, const Reduce& call) {
  return reduce(context, input_of(call), call.receive, *call.op, call.root);
}

Steps within(Context context, const Allreduce& call) {
  return allreduce(context, input_of(call), call.receive, *call.op);
}

}  // namespace weft::coll
