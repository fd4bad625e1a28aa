#include "coll/algorithms.hpp"
#include "coll/bracketing.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Each rank sends every slice to its owner, who combines them: the least data at any number of ranks.
Steps reduce_scatter_directly(Context context, Slices input, Buffer result, const Operation& op) {
  const Buffer own = input[context.rank];
  const int slot_count = own.count > 0 ? context.size + Combination::spares_for(context.size) : 0;
  void** const slots = context.table<void*>(slot_count);
  for (int slot = 0; slot < slot_count; ++slot)
    slots[slot] = slot == context.rank ? own.base : context.scratch(own.count, *own.type).base;

  for (int round = 1; round < context.size; ++round) {
    const int from = context.after(-round);
    const int to = context.after(round);
    if (own.count > 0) context.receive(from, {slots[from], own.count, own.type});
    if (input[to].count > 0) context.send(to, input[to]);
    co_await context.make_room();
  }
  co_await context.finish();

  const auto value = [&](int rank) { return slots[rank]; };
  const auto spare = [&](int index) { return slots[context.size + index]; };
  if (own.count > 0) Combination(context.turn(), op, result, value, spare).over(context.size);
}

int reverse_bits(int value, int bits) {
  int reversed = 0;
  for (int bit = 0; bit < bits; ++bit) reversed = reversed << 1 | (value >> bit & 1);
  return reversed;
}

// Recursive halving: a seat gives half of what it holds to the seat 1, 2, 4... away, and combines the other
// half. Neighbours must combine first, so a seat ends with the slices of the one whose number is its own
// in reverse, and passes them on.
Steps reduce_scatter_by_halving(Context context, Slices input, Buffer result, const Operation& op) {
  const Seats seats(context.size);
  const int seat = seats.of(context.rank);
  const int mirror = reverse_bits(seat, seats.levels());
  if (seats.rank_at(seat) != context.rank) {
    co_await context.put(context.rank - 1, input.whole);
    co_await context.get(seats.rank_at(mirror), result);
    co_return;
  }

  const Slices work{context.scratch(input.whole.count, *input.whole.type), context.size, input.firsts};
  const Buffer spare = context.scratch(input.whole.count, *input.whole.type);
  Slices partial = input;
  if (seats.is_paired(context.rank)) {
    co_await context.get(context.rank + 1, work.whole);
    context.combine(op, input.whole, work.whole, true, work.whole);
    partial = work;
  }
  const auto of_seats = [&](const Slices& slices, int first, int count) {
    return slices.range(seats.rank_at(first), seats.rank_at(first + count));
  };
  for (int distance = 1, half = seats.count / 2; half > 0; distance *= 2, half /= 2) {
    const int partner = seats.rank_at(seat ^ distance);
    const Buffer kept = of_seats(partial, mirror & -half, half);
    const Buffer given = of_seats(partial, (mirror & -half) ^ half, half);
    const Buffer incoming = part_of(spare, 0, kept.count);
    co_await context.exchange(partner, given, partner, incoming);
    context.combine(op, kept, incoming, context.rank < partner, of_seats(work, mirror & -half, half));
    partial = work;
  }

  for (int owner = seats.rank_at(mirror); owner < seats.rank_at(mirror + 1); ++owner)
    if (owner != context.rank) context.send(owner, partial[owner]);
  if (mirror == seat) context.copy(partial[context.rank], result);
  co_await context.get(mirror == seat ? no_process : seats.rank_at(mirror), result);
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
  return {part_of(first, 0, firsts[ranks]), ranks, firsts};
}

Steps within(Context context, const ReduceScatter& call) {
  const Slices input = input_of(context, call, context.size);
  if (call.send.is_in_place()) return reduce_scatter_in_place(context, input, call);
  return reduce_scatter(context, input, call.receive, *call.op);
}

}  // namespace weft::coll
