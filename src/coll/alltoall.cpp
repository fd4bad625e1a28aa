// MPI_Alltoall, MPI_Alltoallv, MPI_Alltoallw and the neighbourhood collectives, by messages.
#include <numeric>

#include "coll/algorithms.hpp"
#include "coll/bundle.hpp"
#include "coll/mismatch.hpp"
#include "coll/nodes.hpp"
#include "node/memory.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

// In place. In round k, the ranks whose numbers add up to k swap their blocks.
Steps swap_blocks(Context context, const Blocks& blocks, Size done_up_to) {
  Size largest = 0;
  for (int rank = 0; rank < context.size; ++rank)
    if (rank != context.rank && blocks[rank].size() > done_up_to)
      largest = std::max(largest, blocks[rank].size());
  const Buffer spare = context.scratch(largest);
  for (int round = 0; round < context.size; ++round) {
    const int partner = (round - context.rank + context.size) % context.size;
    const Buffer block = blocks[partner];
    if (partner == context.rank || block.size() <= done_up_to) continue;
    const Buffer outgoing = spare.elements(0, block.size());
    context.copy(block, outgoing);
    co_await context.exchange(partner, outgoing, partner, block);
  }
}

// Ranks that share cores would evict each other's half-copied messages from the cache, so they take one round
// at a time. That is needless for a block that goes by cross-memory attach, which leaves nothing in the
// cache.
bool must_finish_round(const Context& context, int to, Size bytes) {
  Endpoint& endpoint = context.team.endpoint;
  return context.overfills_cache() && context.team.is_on_one_node() &&
         endpoint.progress.is_oversubscribed() &&
         !endpoint.peers.at(*context.team.group, to).link.limits.prefers_direct(bytes);
}

// In round k a rank sends to the rank k ahead and receives from the rank k behind, so no rank is the target
// of all at once. Rounds overlap, up to a bound.
Steps shift_blocks(Context context, const Blocks& send, const Blocks& receive, Size done_up_to,
                   const bool* has_arrived) {
  const CacheBypass bypass(context.team.endpoint.node_memory, context.overfills_cache());
  const bool has_own_block = !context.team.is_inter();
  const Size rounds = std::max(context.size, context.team.local().size());
  for (Size round = has_own_block ? 1 : 0; round < rounds; ++round) {
    const int from = static_cast<int>((context.rank - round + rounds) % rounds);
    const int to = static_cast<int>((context.rank + round) % rounds);
    if (from < context.size && receive[from].size() > done_up_to && !(has_arrived && has_arrived[from]))
      context.receive_block(from, receive[from]);
    const bool sends = to < context.size && send[to].size() > done_up_to;
    if (sends) context.send(to, send[to]);
    const bool finishes_round = sends && must_finish_round(context, to, send[to].size());
    co_await (finishes_round ? context.finish() : context.await_window());
  }
  if (has_own_block) context.copy(send[context.rank], receive[context.rank]);
  co_await context.finish();
}

// Bruck, Ho, Kipnis, Upfal and Weathersby. Cell i starts with the block for the rank i ahead, and covers one
// bit of that distance in each round. At the end it holds the block from the rank i behind.
Steps rotate_cells(Context context, std::byte* cells, Size width) {
  const Size total = context.size * width;
  std::byte* const outgoing = context.table<std::byte>(context.size / 2 * width);
  std::byte* const incoming = context.table<std::byte>(context.size / 2 * width);
  for (Size bit = 1; bit < context.size; bit *= 2) {
    // The cells that have this bit set come in runs.
    const Size run = bit * width;
    Size moving = 0;
    for (Size at = run; at < total; at += 2 * run) {
      const Size bytes = std::min(run, total - at);
      copy_bytes(outgoing + moving, cells + at, bytes);
      moving += bytes;
    }
    const Buffer leaving = Buffer::of_bytes(outgoing, moving), arriving = Buffer::of_bytes(incoming, moving);
    co_await context.exchange(context.after(bit), leaving, context.after(-bit), arriving);
    for (Size at = run, taken = 0; at < total; at += 2 * run, taken += run)
      copy_bytes(cells + at, incoming + taken, std::min(run, total - at));
  }
}

// Moves the blocks that fit in `width` bytes, but for this rank's own. If blocks differ in size,
// `has_arrived` is not null and is filled in, and each cell holds a record of bundle.hpp.
Steps exchange_small_blocks(Context context, const Blocks& send, const Blocks& receive, Size width,
                            bool* has_arrived) {
  const Size cell_size = (has_arrived ? RecordWriter::header_size : 0) + width;
  std::byte* const cells = context.table<std::byte>(context.size * cell_size);
  if (has_arrived != nullptr) std::memset(cells, 0, context.size * cell_size);
  for (int cell = 1, to = context.rank; cell < context.size; ++cell) {
    if (++to == context.size) to = 0;
    if (has_arrived != nullptr)
      RecordWriter(cells + cell * cell_size).write(send[to], width);
    else
      send[to].copy_out(0, cells + cell * cell_size, width);
  }
  co_await rotate_cells(context, cells, cell_size);
  for (int cell = 1, from = context.rank; cell < context.size; ++cell) {
    if (--from < 0) from = context.size - 1;
    const Buffer block = receive[from];
    if (!has_arrived) {
      block.copy_in(0, cells + cell * cell_size, width);
      continue;
    }
    const std::optional<Bytes> record = RecordReader(bytes_at(cells + cell * cell_size, cell_size)).read();
    has_arrived[from] = record.has_value();
    if (record) store_record(context, from, *record, block);
    if (!record && block.size() <= width) context.check_block(from, too_many_bytes, block.size());
  }
}

Steps alltoall_by(Context context, Algorithm algorithm, const Alltoall& call) {
  const Blocks send = call.send.is_in_place() ? Blocks() : Blocks::uniform(call.send);
  const Blocks receive = Blocks::uniform(call.receive);
  const Blocks& source = send.is_in_place() ? receive : send;
  if (algorithm == Algorithm::bruck) {
    co_await exchange_small_blocks(context, source, receive, call.receive.size(), nullptr);
    context.copy(source[context.rank], receive[context.rank]);
  } else if (algorithm == Algorithm::nodes) {
    // Bruck's rounds with no data: ranks whose sizes led them to other algorithms meet here, and fall back.
    co_await rotate_cells(context, nullptr, 0);
    co_await exchange_blocks_by_nodes(context, send, receive, source[0].size());
  } else {
    co_await exchange_blocks(context, send, receive, all_blocks);
  }
}

// The Fallback. In place, a rank sends all that it has space for, so other sizes mean that data is cut off.
Steps alltoall_after_mismatch(Context context, const void* arguments) {
  const Alltoall& call = *static_cast<const Alltoall*>(arguments);
  if (call.send.is_in_place())
    fail(ErrorClass::truncate, "ranks gave different amounts of data to MPI_Alltoall with MPI_IN_PLACE on {}",
         context.team.label());
  const Blocks send = Blocks::uniform(call.send), receive = Blocks::uniform(call.receive);
  co_await Context::exchange_after_mismatch(context, send, receive);
}

constexpr Size widest = 256;  // of padded blocks

// The blocks of up to `width` bytes go by Bruck's algorithm, padded to that width. All others go directly.
Steps exchange_padded_blocks(Context context, const Alltoallv& call, Size width) {
  const Blocks& source = call.send.is_in_place() ? call.receive : call.send;
  bool* const has_arrived = width > 0 ? context.table<bool>(context.size) : nullptr;
  if (width > 0) co_await exchange_small_blocks(context, source, call.receive, width, has_arrived);
  co_await exchange_blocks(context, call.send, call.receive, width, has_arrived);
}

// No rank knows the others' sizes, so an allreduce first finds out whether any rank has many small blocks.
Steps alltoallv_by_bruck(Context context, const Alltoallv& call) {
  const Blocks& source = call.send.is_in_place() ? call.receive : call.send;
  std::int64_t small[2] = {};
  std::int64_t& most_blocks = small[0];
  std::int64_t& width = small[1];
  for (int rank = 0; rank < context.size; ++rank) {
    const Size bytes = source[rank].size();
    if (bytes == 0 || bytes > widest) continue;
    ++most_blocks;
    width = std::max(width, bytes);
  }
  const Buffer maxima{small, 2, &Datatype::predefined(TypeId::mpi_int64_t)};
  co_await allreduce(context, maxima, maxima, Operation::predefined(OpId::max));
  if (most_blocks <= context.size / 4) width = 0;
  co_await exchange_padded_blocks(context, call, width);
}

// Entry i counts the blocks of all ranks whose size, rounded up to a power of two, is 2^i.
using BlockCounts = std::array<std::int64_t, 32>;

// Going from the largest size down, blocks go directly until they are too many. The rest take MPI_Alltoall's
// algorithm for that size.
Steps exchange_counted_blocks(Context context, const Alltoallv& call, const BlockCounts& counts) {
  const Size ranks = context.size, nodes = context.team.nodes()->count();
  // Up to this many blocks, a direct exchange needs no more messages than one round node by node.
  const Size few = ranks * std::min(ranks / 2, ranks / nodes + nodes);
  const bool must_use_nodes = is_forced(context.team, Kind::alltoallv);
  const Size all = std::accumulate(counts.begin(), counts.end(), Size{0});
  Size direct = 0, largest = 0;
  for (Size power = std::ssize(counts) - 1; all - direct > few; direct += counts[power--]) {
    const Size bytes = Size{1} << power;
    if (largest == 0 && counts[power] > 0) largest = bytes;
    if (direct + counts[power] <= few) continue;
    const Algorithm algorithm =
        must_use_nodes ? Algorithm::nodes : choose(context.team, Kind::alltoall, bytes);
    if (algorithm == Algorithm::bruck && bytes <= widest && all - direct > ranks * ranks / 4)
      return exchange_padded_blocks(context, call, bytes);
    // Blocks up to four times as large go along: that costs no padding, and saves their connections.
    if (algorithm != Algorithm::direct)
      return exchange_blocks_by_nodes(context, call.send, call.receive, std::min(largest, 4 * bytes));
  }
  return exchange_blocks(context, call.send, call.receive, 0);
}

Steps alltoallv_by_nodes(Context context, const Alltoallv& call) {
  const Blocks& source = call.send.is_in_place() ? call.receive : call.send;
  BlockCounts counts{};
  for (int rank = 0; rank < context.size; ++rank)
    if (const auto bytes = static_cast<std::uint64_t>(source[rank].size()); bytes > 0 && rank != context.rank)
      ++counts[std::min<std::size_t>(std::bit_width(bytes - 1), counts.size() - 1)];
  const Buffer sums{counts.data(), std::ssize(counts), &Datatype::predefined(TypeId::mpi_int64_t)};
  co_await allreduce(context, sums, sums, Operation::predefined(OpId::sum));
  co_await exchange_counted_blocks(context, call, counts);
}

}  // namespace

Steps exchange_blocks(Context context, const Blocks& send, const Blocks& receive, Size done_up_to,
                      const bool* has_arrived) {
  if (send.is_in_place()) return swap_blocks(context, receive, done_up_to);
  Size total = 0;
  for (int rank = 0; rank < context.size; ++rank) total += receive[rank].size();
  return shift_blocks(context.moving(total), send, receive, done_up_to, has_arrived);
}

Steps within(Context context, const Alltoall& call) {
  // A team that exchanges even the smallest blocks directly does so at any size, and needs no fallback.
  if (choose(context.team, Kind::alltoall) == Algorithm::direct)
    return alltoall_by(context, Algorithm::direct, call);
  const Size capacity = call.receive.size(), bytes = call.send.is_in_place() ? capacity : call.send.size();
  const Algorithm algorithm = choose(context.team, Kind::alltoall, bytes);
  // Node by node, blocks travel with their sizes, so a larger receive count needs no fallback.
  const bool is_exact = algorithm == Algorithm::nodes ? bytes <= capacity : bytes == capacity;
  if (!context.assume_equal_sizes(bytes, is_exact, alltoall_after_mismatch, &call)) return {};
  return alltoall_by(context, algorithm, call);
}

Steps within(Context context, const Alltoallv& call) {
  switch (choose(context.team, Kind::alltoallv)) {
    case Algorithm::nodes: return alltoallv_by_nodes(context, call);
    case Algorithm::bruck: return alltoallv_by_bruck(context, call);
    default: return exchange_blocks(context, call.send, call.receive, 0);
  }
}

Steps between(Context context, const Alltoall& call) { return alltoall_by(context, Algorithm::direct, call); }

Steps between(Context context, const Alltoallv& call) {
  return exchange_blocks(context, call.send, call.receive, 0);
}

// All transfers start at once: they are as many as the program has asked for, and in an arbitrary graph no
// smaller set is sure to finish.
Steps within(Context context, const NeighborExchange& call) {
  for (int index = 0; index < static_cast<int>(call.destinations.size()); ++index)
    context.send(call.destinations[index], call.send[index]);
  // On a periodic dimension of one or two ranks, both neighbours are the same rank. Its first message went
  // down, so it belongs in the block for the upper neighbour.
  const int swap_pairs = call.is_grid ? 1 : 0;
  for (int index = 0; index < static_cast<int>(call.sources.size()); ++index)
    context.receive_block(call.sources[index ^ swap_pairs], call.receive[index ^ swap_pairs]);
  co_await context.finish();
}

}  // namespace weft::coll
