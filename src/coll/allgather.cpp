// MPI_Allgather and MPI_Allgatherv by messages.

#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Bruck's algorithm, without its rotation. A rank holds the slices from its own on, and doubles their
// number in each round with those of the rank that far ahead.
Steps allgather_by_dissemination(Context context, Slices slices, int has_all) {
  for (Size held = 1; held < context.size; held *= 2) {
    const int count = static_cast<int>(std::min(held, context.size - held));
    const int to = context.after(-held);
    const int from = context.after(held);
    if (to != has_all) slices.for_run(context.rank, count, [&](const Buffer& run) { context.send(to, run); });
    if (context.rank != has_all)
      slices.for_run(from, count, [&](const Buffer& run) { context.receive(from, run); });
    co_await context.finish();
  }
}

// Each block goes once round the ring, so all traffic is between neighbours. The first step is that of
// allgather_by_dissemination, so ranks whose sizes led them to different algorithms meet and fall back.
template <class BlockList>
Steps allgather_by_ring(Context context, BlockList blocks, int has_all) {
  const int to = context.after(-1) == has_all ? no_process : context.after(-1);
  const int from = context.rank == has_all ? no_process : context.after(1);
  for (int step = 0; step < context.size - 1; ++step) {
    const Buffer passed = blocks[context.after(step)];
    const Buffer next = blocks[context.after(step + 1)];
    co_await context.exchange(unless_empty(passed, to), passed, unless_empty(next, from), next);
  }
}

// The ring leaves out empty blocks, so a rank could end it without having heard from all, which fallback.cpp
// requires. A dissemination of no data makes up for that.
Steps allgatherv_by_sparse_ring(Context context, const Blocks& blocks) {
  const Slices nothing{{}, context.size};
  co_await allgather_by_dissemination(context, nothing, no_process);
  co_await allgather_by_ring<const Blocks&>(context, blocks, no_process);
}

// For two ranks. The own block is sent first, so that copying it overlaps the transfer.
Steps swap_own_blocks(Context context, Buffer own, Buffer own_place, Buffer others_place) {
  const int other = 1 - context.rank;
  context.send(other, own);
  context.receive_block(other, others_place);
  context.copy(own, own_place);
  co_await context.finish();
}

// The Fallback of both calls.
template <class Collective>
Steps allgather_after_mismatch(Context context, const void* arguments) {
  const Collective& call = *static_cast<const Collective*>(arguments);
  const Blocks own = Blocks::repeated(own_block(call, context.rank));
  decltype(auto) blocks = blocks_of(call.receive);
  co_await Context::exchange_after_mismatch(context, own, blocks);
}

// Each leader gathers its node's blocks, the leaders do an allgather, and each broadcasts the result on its
// node.
Steps allgather_by_nodes(Context context, const Nodes& nodes, Slices slices) {
  const Context here = context.among(nodes.here());
  const Gather to_leader{slices[context.rank], slices[context.rank], 0};
  co_await within(here, to_leader);
  if (const CollectiveTeam* leaders = nodes.leaders()) {
    Size* const firsts = context.table<Size>(leaders->size() + 1);
    for (int node = 0; node < leaders->size(); ++node)
      firsts[node] = slices.first(context.team.group->rank_of(leaders->group->at(node)).value_or(0));
    firsts[leaders->size()] = slices.whole.count;
    const Slices by_node{slices.whole, leaders->size(), firsts};
    co_await allgather(context.among(*nodes.leaders()), by_node);
  }
  co_await broadcast(here, slices.whole, 0);
}

// Blocks may lie anywhere, so they are packed side by side first.
Steps allgatherv_by_dissemination(Context context, const Blocks& blocks) {
  const Size* firsts = running_totals(context, context.size, [&](int rank) { return blocks[rank].size(); });
  const Slices packed{context.scratch(firsts[context.size]), context.size, firsts};
  context.copy(blocks[context.rank], packed[context.rank]);
  co_await allgather_by_dissemination(context, packed, no_process);
  for (int rank = 0; rank < context.size; ++rank)
    if (rank != context.rank) context.copy(packed[rank], blocks[rank]);
}

}  // namespace

Steps allgather(Context context, Slices slices, int has_all) {
  if (choose(context.team, Kind::allgatherv, slices.whole.size() / context.size) == Algorithm::ring)
    return allgather_by_ring(context, slices, has_all);
  return allgather_by_dissemination(context, slices, has_all);
}

Steps within(Context context, const Allgather& call) {
  const Slices slices = slices_like(call.receive, context.size);
  const Buffer own = own_block(call, context.rank);
  if (context.size == 2) return swap_own_blocks(context, own, slices[context.rank], slices[1 - context.rank]);
  context.copy(own, slices[context.rank]);
  const Fallback fallback = allgather_after_mismatch<Allgather>;
  if (!context.assume_equal_sizes(own.size(), own.size() == call.receive.size(), fallback, &call)) return {};
  switch (choose(context.team, Kind::allgather, call.receive.size())) {
    case Algorithm::nodes: return allgather_by_nodes(context, *context.team.nodes(), slices);
    case Algorithm::ring: return allgather_by_ring(context, slices, no_process);
    default: return allgather_by_dissemination(context, slices, no_process);
  }
}

Steps within(Context context, const Allgatherv& call) {
  const Buffer own = own_block(call, context.rank), own_place = call.receive[context.rank];
  Size bytes = 0;
  std::uint64_t sizes = 0;
  bool has_empty = false;
  for (int rank = 0; rank < context.size; ++rank) {
    const Size block = call.receive[rank].size();
    bytes += block;
    sizes = sizes * 0x9e3779b97f4a7c15U + block;
    has_empty = has_empty || block == 0;
  }
  if (context.size == 2 && bytes > 0)
    return swap_own_blocks(context, own, own_place, call.receive[1 - context.rank]);
  context.copy(own, own_place);
  if (bytes == 0) return {};
  const Fallback fallback = allgather_after_mismatch<Allgatherv>;
  if (!context.assume_equal_sizes(sizes, own.size() == own_place.size(), fallback, &call)) return {};
  if (choose(context.team, Kind::allgatherv, bytes / context.size) == Algorithm::ring)
    return has_empty ? allgatherv_by_sparse_ring(context, call.receive)
                     : allgather_by_ring<const Blocks&>(context, call.receive, no_process);
  return allgatherv_by_dissemination(context, call.receive);
}

}  // namespace weft::coll
