// MPI_Bcast by messages.
#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Van de Geijn: scatter the slices down the tree, then allgather them. No rank sends more than twice the
// data. The cuts are in packed bytes, since ranks may describe the data with different types.
Steps broadcast_by_splitting(Context context, Buffer data, Size size, int root) {
  const bool is_packed = data.is_contiguous();
  const Buffer bytes = is_packed ? context.prefix(data.as_bytes(), size) : context.scratch(size);
  if (!is_packed && context.rank == root) copy(data, bytes, size);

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

  if (!is_packed && context.rank != root) copy(bytes, data, size);
}

// The root alone chooses the algorithm. Both begin with a message down a binomial tree: the data itself, or a
// size header if the data is split. The header lands in `data`, where the data then overwrites it. The child
// with the largest subtree takes longest, so it is served first.
Steps broadcast_as_root_chooses(Context context, Buffer data, int root, Size bytes, Size* received) {
  const Binomial tree(context, root);
  Arrival first{bytes};
  if (context.rank == root) {
    first.is_size_header =
        bytes >= Size{sizeof bytes} && choose(context.team, Kind::broadcast, bytes) == Algorithm::split;
  } else {
    context.receive_up_to(tree.parent, data, first);
    co_await context.finish();
    bytes = first.bytes;
    if (first.is_size_header) data.copy_out(0, reinterpret_cast<std::byte*>(&bytes), sizeof bytes);
    if (!received || bytes > data.size()) context.check_block(root, bytes, data.size());
  }
  if (received) *received = bytes;

  if (first.is_size_header) {
    for (int child = tree.farthest_child(); child > 0; child /= 2)
      context.send_size_header(context.after(child), bytes);
    co_await broadcast_by_splitting(context, data, bytes, root);
  } else if (tree.span > 1) {
    const Buffer sent = context.prefix(data, bytes);
    for (int child = tree.farthest_child(); child > 0; child /= 2) context.send(context.after(child), sent);
    co_await context.finish();
  }
}

// Among the leaders, then inside each node. A root that is no leader begins with its own node.
Steps broadcast_by_nodes(Context context, const Nodes& nodes, Buffer data, int root, Size bytes,
                         Size* received) {
  const Context here = context.among(nodes.here());
  const int root_here = nodes.rank_here(root).value_or(0);
  const auto stage = [&](const Context& among, int from) {
    return only_moves_data(context.active().signature.kind)
               ? broadcast_up_to(among, data, from, bytes, &bytes)
               : broadcast(among, data, from);
  };
  if (root_here != 0) co_await stage(here, root_here);
  if (nodes.leaders()) co_await stage(context.among(*nodes.leaders()), nodes.leader_of(root));
  if (root_here == 0) co_await stage(here, 0);
  if (received)
    *received = bytes;
  else if (context.rank != root)
    context.check_block(root, bytes, data.size());
}

}  // namespace

Steps broadcast(Context context, Buffer data, int root) {
  if (context.size == 1 || data.size() == 0) return {};
  switch (choose(context.team, Kind::broadcast, data.size())) {
    case Algorithm::nodes:
      return broadcast_by_nodes(context, *context.team.nodes(), data, root, data.size(), nullptr);
    case Algorithm::split: return broadcast_by_splitting(context, data, data.size(), root);
    default: return broadcast_as_root_chooses(context, data, root, data.size(), nullptr);
  }
}

// The choice of `nodes` does not depend on the size.
Steps broadcast_up_to(Context context, Buffer data, int root, Size bytes, Size* received) {
  const Nodes* nodes = context.team.nodes();
  if (nodes && choose(context.team, Kind::broadcast) == Algorithm::nodes)
    return broadcast_by_nodes(context, *nodes, data, root, bytes, received);
  return broadcast_as_root_chooses(context, data, root, bytes, received);
}

Steps within(Context context, const Broadcast& call) {
  return broadcast_up_to(context, call.data, call.root, call.data.size());
}

}  // namespace weft::coll
