#include <cstdint>
#include <cstring>

#include "base/copy_bytes.hpp"
#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"
#include "datatype/cursor.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

// In place. In round k, the ranks whose numbers add up to k swap their blocks.
Steps swap_blocks(Party party, const Blocks& blocks, Size done_up_to) {
  Size largest = 0;
  for (int rank = 0; rank < party.size; ++rank)
    if (rank != party.rank) largest = std::max(largest, blocks[rank].size());
  const Buffer spare = party.scratch(largest);
  for (int round = 0; round < party.size; ++round) {
    const int partner = (round - party.rank + party.size) % party.size;
    const Buffer block = blocks[partner];
    if (partner == party.rank || block.size() <= done_up_to) continue;
    const Buffer outgoing = part_of(spare, 0, block.size());
    party.copy(block, outgoing);
    co_await party.exchange(partner, outgoing, partner, block);
  }
}

// Ranks that share cores would push each other's half-copied streams out of the cache. A block that is read
// directly leaves nothing there, and waiting for it would only leave a core idle.
bool must_go_alone(const Party& party, int to, Size bytes) {
  Endpoint& endpoint = party.team.endpoint;
  return party.is_cold() && party.team.is_on_one_node() && endpoint.progress.is_crowded() &&
         !endpoint.peers.at(*party.team.group, to).link.limits.prefers_direct(bytes);
}

// In round k a rank sends k places ahead and receives from k places behind, so no rank is everyone's
// target at once. Rounds overlap, up to a bound.
Steps shift_blocks(Party party, const Blocks& send, const Blocks& receive, Size done_up_to) {
  const bool has_own_block = !party.team.is_inter();
  const Size rounds = std::max(party.size, party.team.local().size());
  for (Size round = has_own_block ? 1 : 0; round < rounds; ++round) {
    const int from = static_cast<int>((party.rank - round + rounds) % rounds);
    const int to = static_cast<int>((party.rank + round) % rounds);
    if (from < party.size && receive[from].size() > done_up_to) party.receive(from, receive[from]);
    const bool sends = to < party.size && send[to].size() > done_up_to;
    if (sends) party.send(to, send[to]);
    const bool goes_alone = sends && must_go_alone(party, to, send[to].size());
    co_await (goes_alone ? party.finish() : party.make_room());
  }
  if (has_own_block) party.copy(send[party.rank], receive[party.rank]);
  co_await party.finish();
}

// Bruck, Ho, Kipnis, Upfal and Weathersby. Cell i has i places to go, and covers one bit of that distance
// in each round. At the end it holds what came from i places behind.
Steps rotate_cells(Party party, std::byte* cells, Size width) {
  const Size total = party.size * width;
  const Buffer outgoing = party.scratch(party.size / 2 * width);
  const Buffer incoming = party.scratch(party.size / 2 * width);
  for (Size bit = 1; bit < party.size; bit *= 2) {
    // The cells that have this bit set come in runs.
    const Size run = bit * width;
    Size moving = 0;
    for (Size at = run; at < total; at += 2 * run) {
      const Size bytes = std::min(run, total - at);
      copy_bytes(outgoing.start() + moving, cells + at, bytes);
      moving += bytes;
    }
    const Buffer leaving = part_of(outgoing, 0, moving), arriving = part_of(incoming, 0, moving);
    co_await party.exchange(party.after(bit), leaving, party.after(-bit), arriving);
    for (Size at = run, taken = 0; at < total; at += 2 * run, taken += run)
      copy_bytes(cells + at, incoming.start() + taken, std::min(run, total - at));
  }
}

// Takes care of the blocks that fit in `width` bytes.
Steps exchange_small_blocks(Party party, const Blocks& send, const Blocks& receive, Size width) {
  const Blocks& source = send.is_in_place() ? receive : send;
  std::byte* const cells = party.scratch(party.size * width).start();
  std::memset(cells, 0, party.size * width);
  for (int cell = 1, to = party.rank; cell < party.size; ++cell) {
    if (++to == party.size) to = 0;
    const Buffer block = source[to];
    if (block.size() == 0 || block.size() > width) continue;
    if (block.is_contiguous())
      copy_bytes(cells + cell * width, block.start(), block.size());
    else
      Cursor(block).pack(cells + cell * width, block.size());
  }
  co_await rotate_cells(party, cells, width);
  for (int cell = 1, from = party.rank; cell < party.size; ++cell) {
    if (--from < 0) from = party.size - 1;
    const Buffer block = receive[from];
    if (block.size() == 0 || block.size() > width) continue;
    if (block.is_contiguous())
      copy_bytes(block.start(), cells + cell * width, block.size());
    else
      Cursor(block).unpack(cells + cell * width, block.size());
  }
  party.copy(source[party.rank], receive[party.rank]);
}

Steps alltoall_by(Party party, Algorithm algorithm, const Alltoall& call) {
  const Blocks send = call.send.is_in_place() ? Blocks() : Blocks::uniform(call.send);
  const Blocks receive = Blocks::uniform(call.receive);
  if (algorithm == Algorithm::bruck)
    co_await exchange_small_blocks(party, send, receive, call.receive.size());
  else
    co_await exchange_blocks(party, send, receive);
}

// No rank knows the others' sizes, so they first find out whether any has many small blocks. If so, those
// go by Bruck's algorithm, padded to one width. A sparse exchange is left to go directly.
Steps alltoallv_by_bruck(Party party, const Alltoallv& call) {
  const Nodes* nodes = party.team.nodes();
  // The ranks of a node share an adapter, which Bruck's larger volume fills sooner.
  const Size widest = !nodes ? 256 : party.size >= 16 * nodes->count() ? 64 : 128;
  std::int64_t small[2] = {};
  std::int64_t& most_blocks = small[0];
  std::int64_t& width = small[1];
  for (int rank = 0; rank < party.size; ++rank) {
    const Size bytes = call.receive[rank].size();
    if (bytes == 0 || bytes > widest) continue;
    ++most_blocks;
    width = std::max(width, bytes);
  }
  const Buffer survey{small, 2, &Datatype::predefined(TypeId::mpi_int64_t)};
  co_await allreduce(party, survey, survey, Operation::predefined(OpId::max));
  if (most_blocks <= party.size / 4) width = 0;
  if (width > 0) co_await exchange_small_blocks(party, call.send, call.receive, width);
  co_await exchange_blocks(party, call.send, call.receive, width);
}

}  // namespace

Steps exchange_blocks(Party party, const Blocks& send, const Blocks& receive, Size done_up_to) {
  if (send.is_in_place()) return swap_blocks(party, receive, done_up_to);
  Size total = 0;
  for (int rank = 0; rank < party.size; ++rank) total += receive[rank].size();
  return shift_blocks(party.moving(total), send, receive, done_up_to);
}

Steps within(Party party, const Alltoall& call) {
  if (call.receive.size() == 0) return {};
  return alltoall_by(party, choose(party.team, Kind::alltoall, call.receive.size()), call);
}

Steps within(Party party, const Alltoallv& call) {
  if (choose(party.team, Kind::alltoallv) == Algorithm::bruck) return alltoallv_by_bruck(party, call);
  return exchange_blocks(party, call.send, call.receive);
}

Steps between(Party party, const Alltoall& call) { return alltoall_by(party, Algorithm::direct, call); }

Steps between(Party party, const Alltoallv& call) { return exchange_blocks(party, call.send, call.receive); }

}  // namespace weft::coll
