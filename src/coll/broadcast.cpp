#include <optional>

#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Down a binomial tree. The child with the largest subtree has the farthest to go, and is served first.
Steps broadcast_by_tree(Context context, Buffer data, int root) {
  const Binomial tree(context, root);
  co_await context.get(tree.parent, data);
  for (int child = tree.farthest_child(); child > 0; child /= 2) context.send(context.after(child), data);
  co_await context.finish();
}

// Van de Geijn: scatter the slices down the tree, then allgather them. No rank sends more than twice the
// data. The cuts are in packed bytes, since ranks may describe the data with different types.
Steps broadcast_by_splitting(Context context, Buffer data, int root) {
  const bool is_packed = data.is_contiguous();
  const Buffer bytes = is_packed ? Buffer::of_bytes(data.start(), data.size()) : context.scratch(data.size());
  if (!is_packed && context.rank == root) context.copy(data, bytes);

  const Slices slices{bytes, context.size};
  const Binomial tree(context, root);
  slices.for_run(context.rank, tree.span, [&](const Buffer& run) { context.receive(tree.parent, run); });
  co_await context.finish();
  for (int child = tree.farthest_child(); child > 0; child /= 2) {
    const int to = context.after(child);
    slices.for_run(to, tree.span_of(child), [&](const Buffer& run) { context.send(to, run); });
  }
  co_await context.finish();
  co_await allgather(context, slices, root);

  if (!is_packed && context.rank != root) context.copy(bytes, data);
}

// Among the leaders, then inside each node. A root that is no leader begins with its own node.
Steps broadcast_by_nodes(Context context, const Nodes& nodes, Buffer data, int root) {
  const Context here = context.among(nodes.here());
  const int root_here = nodes.rank_here(root).value_or(0);
  if (root_here != 0) co_await broadcast(here, data, root_here);
  if (nodes.leaders()) co_await broadcast(context.among(*nodes.leaders()), data, nodes.leader_of(root));
  if (root_here == 0) co_await broadcast(here, data, 0);
}

}  // namespace

Steps broadcast(Context context, Buffer data, int root) {
  if (context.size == 1 || data.size() == 0) return {};
  switch (choose(context.team, Kind::broadcast, data.size())) {
    case Algorithm::nodes: return broadcast_by_nodes(context, *context.team.nodes(), data, root);
    case Algorithm::split: return broadcast_by_splitting(context, data, root);
    default: return broadcast_by_tree(context, data, root);
  }
}

Steps within(Context context, const Broadcast& call) { return broadcast(context, call.data, call.root); }

}  // namespace weft::coll
