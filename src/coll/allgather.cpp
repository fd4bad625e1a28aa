#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Bruck's algorithm, without its rotation. A rank holds the slices from its own on, and doubles their
// number in each round with those of the rank that far ahead.
Steps allgather_by_dissemination(Party party, Slices slices, int has_all) {
  for (Size held = 1; held < party.size; held *= 2) {
    const int count = static_cast<int>(std::min(held, party.size - held));
    const int to = party.after(-held);
    const int from = party.after(held);
    if (to != has_all) slices.for_run(party.rank, count, [&](const Buffer& run) { party.send(to, run); });
    if (party.rank != has_all)
      slices.for_run(from, count, [&](const Buffer& run) { party.receive(from, run); });
    co_await party.finish();
  }
}

// Each block goes once round the ring, so all traffic is between neighbours.
template <class BlockList>
Steps allgather_by_ring(Party party, BlockList blocks, int has_all) {
  const int to = party.after(1) == has_all ? no_process : party.after(1);
  const int from = party.rank == has_all ? no_process : party.after(-1);
  for (int step = 0; step < party.size - 1; ++step) {
    const Buffer passed = blocks[party.after(-step)];
    const Buffer next = blocks[party.after(-step - 1)];
    co_await party.exchange(unless_empty(passed, to), passed, unless_empty(next, from), next);
  }
}

// What every algorithm comes to between two ranks. The block leaves before it is copied to its own place.
template <class BlockList>
Steps swap_own_blocks(Party party, Buffer own, BlockList blocks) {
  const int other = 1 - party.rank;
  party.send(unless_empty(own, other), own);
  party.receive(unless_empty(blocks[other], other), blocks[other]);
  party.copy(own, blocks[party.rank]);
  co_await party.finish();
}

// Each leader gathers its node's blocks, the leaders exchange those, and each tells its node.
Steps allgather_by_nodes(Party party, const Nodes& nodes, Slices slices) {
  const Party here = party.among(nodes.here());
  co_await gather(here, slices[party.rank], slices[party.rank], 0);
  if (const CollectiveTeam* leaders = nodes.leaders()) {
    Size* const firsts = party.table<Size>(leaders->size() + 1);
    for (int node = 0; node < leaders->size(); ++node)
      firsts[node] = slices.first(party.team.group->rank_of(leaders->group->at(node)).value_or(0));
    firsts[leaders->size()] = slices.whole.count;
    const Slices by_node{slices.whole, leaders->size(), firsts};
    co_await allgather(party.among(*nodes.leaders()), by_node);
  }
  co_await broadcast(here, slices.whole, 0);
}

// Blocks may lie anywhere, so they are packed side by side first.
Steps allgatherv_by_dissemination(Party party, const Blocks& blocks) {
  const Slices packed = packed_slices(party, party.size, [&](int rank) { return blocks[rank].size(); });
  party.copy(blocks[party.rank], packed[party.rank]);
  co_await allgather_by_dissemination(party, packed, no_process);
  for (int rank = 0; rank < party.size; ++rank)
    if (rank != party.rank) party.copy(packed[rank], blocks[rank]);
}

}  // namespace

Steps allgather(Party party, Slices slices, int has_all) {
  if (choose(party.team, Kind::allgatherv, slices.whole.size() / party.size) == Algorithm::ring)
    return allgather_by_ring(party, slices, has_all);
  return allgather_by_dissemination(party, slices, has_all);
}

Steps within(Party party, const Allgather& call) {
  const Slices slices = slices_like(call.receive, party.size);
  if (party.size == 2 && !call.send.is_in_place()) return swap_own_blocks(party, call.send, slices);
  if (!call.send.is_in_place()) party.copy(call.send, slices[party.rank]);
  if (call.receive.size() == 0) return {};
  switch (choose(party.team, Kind::allgather, call.receive.size())) {
    case Algorithm::nodes: return allgather_by_nodes(party, *party.team.nodes(), slices);
    case Algorithm::ring: return allgather_by_ring(party, slices, no_process);
    default: return allgather_by_dissemination(party, slices, no_process);
  }
}

Steps within(Party party, const Allgatherv& call) {
  if (party.size == 2 && !call.send.is_in_place())
    return swap_own_blocks<const Blocks&>(party, call.send, call.receive);
  if (!call.send.is_in_place()) party.copy(call.send, call.receive[party.rank]);
  Size bytes = 0;
  for (int rank = 0; rank < party.size; ++rank) bytes += call.receive[rank].size();
  if (bytes == 0) return {};
  if (choose(party.team, Kind::allgatherv, bytes / party.size) == Algorithm::ring)
    return allgather_by_ring<const Blocks&>(party, call.receive, no_process);
  return allgatherv_by_dissemination(party, call.receive);
}

}  // namespace weft::coll
