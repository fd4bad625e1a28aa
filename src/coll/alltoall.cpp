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
Steps swap_blocks(Context context, const Blocks& blocks, Size done_up_to) {
  Size largest = 0;
  for (int rank = 0; rank < context.size; ++rank)
    if (rank != context.rank) largest = std::max(largest, blocks[rank].size());
  const Buffer spare = context.scratch(largest);
  for (int round = 0; round < context.size; ++round) {
    const int partner = (round - context.rank + context.size) % context.size;
    const Buffer block = blocks[partner];
    if (partner == context.rank || block.size() <= done_up_to) continue;
    const Buffer outgoing = part_of(spare, 0, block.size());
    context.copy(block, outgoing);
    co_await context.exchange(partner, outgoing, partner, block);
  }
}

// Ranks that share cores would push each other's half-copied streams out of the cache. A block that is read
// directly leaves nothing there, and waiting for it would only leave a core idle.
bool must_go_alone(const Context& context, int to, Size bytes) {
  Endpoint& endpoint = context.team.endpoint;
  return context.is_cold() && context.team.is_on_one_node() && endpoint.progress.is_oversubscribed() &&
         !endpoint.peers.at(*context.team.group, to).link.limits.prefers_direct(bytes);
}

// In round k a rank sends k places ahead and receives from k places behind, so no rank is everyone's
// target at once. Rounds overlap, up to a bound.
Steps shift_blocks(Context context, const Blocks& send, const Blocks& receive, Size done_up_to) {
  const bool has_own_block = !context.team.is_inter();
  const Size rounds = std::max(context.size, context.team.local().size());
  for (Size round = has_own_block ? 1 : 0; round < rounds; ++round) {
    const int from = static_cast<int>((context.rank - round + rounds) % rounds);
    const int to = static_cast<int>((context.rank + round) % rounds);
    if (from < context.size && receive[from].size() > done_up_to) context.receive(from, receive[from]);
    const bool sends = to < context.size && send[to].size() > done_up_to;
    if (sends) context.send(to, send[to]);
    const bool goes_alone = sends && must_go_alone(context, to, send[to].size());
    co_await (goes_alone ? context.finish() : context.make_room());
  }
  if (has_own_block) context.copy(send[context.rank], receive[context.rank]);
  co_await context.finish();
}

// Bruck, Ho, Kipnis, Upfal and Weathersby. Cell i has i places to go, and covers one bit of that distance
// in each round. At the end it holds what came from i places behind.
Steps rotate_cells(Context context, std::byte* cells, Size width) {
  const Size total = context.size * width;
  const Buffer outgoing = context.scratch(context.size / 2 * width);
  const Buffer incoming = context.scratch(context.size / 2 * width);
  for (Size bit = 1; bit < context.size; bit *= 2) {
    // The cells that have this bit set come in runs.
    const Size run = bit * width;
    Size moving = 0;
    for (Size at = run; at < total; at += 2 * run) {
      const Size bytes = std::min(run, total - at);
      copy_bytes(outgoing.start() + moving, cells + at, bytes);
      moving += bytes;
    }
    const Buffer leaving = part_of(outgoing, 0, moving), arriving = part_of(incoming, 0, moving);
    co_await context.exchange(context.after(bit), leaving, context.after(-bit), arriving);
    for (Size at = run, taken = 0; at < total; at += 2 * run, taken += run)
      copy_bytes(cells + at, incoming.start() + taken, std::min(run, total - at));
  }
}

// Takes care of the blocks that fit in `width` bytes.
Steps exchange_small_blocks(Context context, const Blocks& send, const Blocks& receive, Size width) {
  const Blocks& source = send.is_in_place() ? receive : send;
  std::byte* const cells = context.scratch(context.size * width).start();
  std::memset(cells, 0, context.size * width);
  for (int cell = 1, to = context.rank; cell < context.size; ++cell) {
    if (++to == context.size) to = 0;
    const Buffer block = source[to];
    if (block.size() == 0 || block.size() > width) continue;
    if (block.is_contiguous())
      copy_bytes(cells + cell * width, block.start(), block.size());
    else
      Cursor(block).pack(cells + cell * width, block.size());
  }
  co_await rotate_cells(context, cells, width);
  for (int cell = 1, from = context.rank; cell < context.size; ++cell) {
    if (--from < 0) from = context.size - 1;
    const Buffer block = receive[from];
    if (block.size() == 0 || block.size() > width) continue;
    if (block.is_contiguous())
      copy_bytes(block.start(), cells + cell * width, block.size());
    else
      Cursor(block).unpack(cells + cell * width, block.size());
  }
  context.copy(source[context.rank], receive[context.rank]);
}

Steps alltoall_by(Context context, Algorithm algorithm, const Alltoall& call) {
  const Blocks send = call.send.is_in_place() ? Blocks() : Blocks::uniform(call.send);
  const Blocks receive = Blocks::uniform(call.receive);
  if (algorithm == Algorithm::bruck)
    co_await exchange_small_blocks(context, send, receive, call.receive.size());
  else
    co_await exchange_blocks(context, send, receive);
}

// No rank knows the others' sizes, so they first find out whether any has many small blocks. If so, those
// go by Bruck's algorithm, padded to one width. A sparse exchange is left to go directly.
Steps alltoallv_by_bruck(Context context, const Alltoallv& call) {
  const Nodes* nodes = context.team.nodes();
  // The ranks of a node share an adapter, which Bruck's larger volume fills sooner.
  const Size widest = !nodes ? 256 : context.size >= 16 * nodes->count() ? 64 : 128;
  std::int64_t small[2] = {};
  std::int64_t& most_blocks = small[0];
  std::int64_t& width = small[1];
  for (int rank = 0; rank < context.size; ++rank) {
    const Size bytes = call.receive[rank].size();
    if (bytes == 0 || bytes > widest) continue;
    ++most_blocks;
    width = std::max(width, bytes);
  }
  const Buffer survey{small, 2, &Datatype::predefined(TypeId::mpi_int64_t)};
  co_await allreduce(context, survey, survey, Operation::predefined(OpId::max));
  if (most_blocks <= context.size / 4) width = 0;
  if (width > 0) co_await exchange_small_blocks(context, call.send, call.receive, width);
  co_await exchange_blocks(context, call.send, call.receive, width);
}

}  // namespace

Steps exchange_blocks(Context context, const Blocks& send, const Blocks& receive, Size done_up_to) {
  if (send.is_in_place()) return swap_blocks(context, receive, done_up_to);
  Size total = 0;
  for (int rank = 0; rank < context.size; ++rank) total += receive[rank].size();
  return shift_blocks(context.moving(total), send, receive, done_up_to);
}

Steps within(Context context, const Alltoall& call) {
  if (call.receive.size() == 0) return {};
  return alltoall_by(context, choose(context.team, Kind::alltoall, call.receive.size()), call);
}

Steps within(Context context, const Alltoallv& call) {
  if (choose(context.team, Kind::alltoallv) == Algorithm::bruck) return alltoallv_by_bruck(context, call);
  return exchange_blocks(context, call.send, call.receive);
}

Steps between(Context context, const Alltoall& call) { return alltoall_by(context, Algorithm::direct, call); }

Steps between(Context context, const Alltoallv& call) {
  return exchange_blocks(context, call.send, call.receive);
}

}  // namespace weft::coll
