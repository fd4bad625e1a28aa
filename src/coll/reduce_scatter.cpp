// MPI_Reduce_scatter and MPI_Reduce_scatter_block by messages.
#include "coll/algorithms.hpp"
#include "coll/reduction_order.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Each rank sends every slice to its owner, who combines them: the least data at any number of ranks.
Steps reduce_scatter_directly(Context context, Slices input, Buffer result, const Operation& op) {
  const Buffer own = input[context.rank];
  const int slot_count = own.count > 0 ? context.size + VirtualRanks(context.size).spares() : 0;
  Buffer* const slots = context.table<Buffer>(slot_count);
  // One rank's values wait in the result, which keeps a buffer out of the cache.
  const int in_result = op.is_predefined() && result.base != own.base ? context.after(1) : -1;
  for (int slot = 0; slot < slot_count; ++slot)
    slots[slot] = slot == context.rank ? own
                  : slot == in_result  ? result
                                       : context.scratch(own.count, *own.type);

  for (int round = 1; round < context.size; ++round) {
    const int from = context.after(-round);
    const int to = context.after(round);
    if (own.count > 0) context.receive(from, slots[from]);
    if (input[to].count > 0) context.send(to, input[to]);
    co_await context.await_window();
  }
  co_await context.finish();

  const auto value = [&](int rank) { return slots[rank]; };
  const auto spare = [&](int index) { return slots[context.size + index]; };
  if (own.count > 0) combine_ranks(context.active(), op, context.size, value, spare, result);
}

int reverse_bits(int value, int bits) {
  int reversed = 0;
  for (int bit = 0; bit < bits; ++bit) reversed = reversed << 1 | (value >> bit & 1);
  return reversed;
}

// Recursive halving: a virtual rank sends half of what it holds to its partner at distance 1, 2, 4 and so on,
// and combines the other half. Neighbours must combine first, so it ends with the slices of the virtual rank
// whose number is its own with the bits reversed, and sends them there.
Steps reduce_scatter_by_halving(Context context, Slices input, Buffer result, const Operation& op) {
  const VirtualRanks virtual_ranks(context.size);
  const int virtual_rank = virtual_ranks.of(context.rank);
  const int reversed_rank = reverse_bits(virtual_rank, virtual_ranks.levels());
  if (virtual_ranks.real_rank(virtual_rank) != context.rank) {
    co_await context.put(context.rank - 1, input.whole);
    co_await context.get(virtual_ranks.real_rank(reversed_rank), result);
    co_return;
  }

  const Slices work{context.scratch(input.whole.count, *input.whole.type), context.size, input.firsts};
  const Buffer spare = context.scratch(input.whole.count, *input.whole.type);
  Slices partial = input;
  if (virtual_ranks.is_paired(context.rank)) {
    co_await context.get(context.rank + 1, work.whole);
    context.combine(op, input.whole, work.whole, true, work.whole);
    partial = work;
  }
  const auto of_virtual_ranks = [&](const Slices& slices, int first, int count) {
    return slices.range(virtual_ranks.real_rank(first), virtual_ranks.real_rank(first + count));
  };
  for (int distance = 1, half = virtual_ranks.count / 2; half > 0; distance *= 2, half /= 2) {
    const int partner = virtual_ranks.real_rank(virtual_rank ^ distance);
    const Buffer kept = of_virtual_ranks(partial, reversed_rank & -half, half);
    const Buffer given = of_virtual_ranks(partial, (reversed_rank & -half) ^ half, half);
    const Buffer incoming = spare.elements(0, kept.count);
    co_await context.exchange(partner, given, partner, incoming);
    context.combine(op, kept, incoming, context.rank < partner,
                    of_virtual_ranks(work, reversed_rank & -half, half));
    partial = work;
  }

  for (int owner = virtual_ranks.real_rank(reversed_rank); owner < virtual_ranks.real_rank(reversed_rank + 1);
       ++owner)
    if (owner != context.rank) context.send(owner, partial[owner]);
  if (reversed_rank == virtual_rank) context.copy(partial[context.rank], result);
  co_await context.get(reversed_rank == virtual_rank ? no_process : virtual_ranks.real_rank(reversed_rank),
                       result);
}

// The result replaces the first elements of the input, which other ranks need until the end.
Steps reduce_scatter_in_place(Context context, Slices input, const ReduceScatter& call) {
  const Buffer result = context.scratch(call.receive.count, *call.receive.type);
  co_await reduce_scatter(context, input, result, *call.op);
  context.copy(result, call.receive);
}

}  // namespace

Steps reduce_scatter(Context context, Slices input, Buffer result, const Operation& op) {
  if (context.size == 1) context.copy(input.whole, result);
  if (context.size == 1 || input.whole.size() == 0) return {};
  if (choose(context.team, Kind::reduce_scatter, input.whole.size(), &op) == Algorithm::direct)
    return reduce_scatter_directly(context, input, result, op);
  return reduce_scatter_by_halving(context, input, result, op);
}

Slices input_of(const Context& context, const ReduceScatter& call, int ranks) {
  const Buffer first = input_of(call);
  if (call.counts.empty()) return slices_like(first, ranks);
  const Size* firsts = running_totals(context, ranks, [&](int rank) { return call.counts[rank]; });
  return {first.elements(0, firsts[ranks]), ranks, firsts};
}

Steps within(Context context, const ReduceScatter& call) {
  const Slices input = input_of(context, call, context.size);
  if (call.send.is_in_place()) return reduce_scatter_in_place(context, input, call);
  return reduce_scatter(context, input, call.receive, *call.op);
}

}  // namespace weft::coll
