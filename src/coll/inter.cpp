// Collectives on intercommunicators. Rank 0 of each side speaks for it, and the rest is a collective
// within that side.
#include "base/error.hpp"
#include "coll/algorithms.hpp"

namespace weft::coll {
namespace {

Context own_side(const Context& context) { return context.among(context.team.local()); }

// `remote` for the speaker; the others have nobody to talk to.
int if_speaker(const Context& context, int remote) { return context.rank == 0 ? remote : no_process; }

Buffer speakers_scratch(const Context& context, Size count, const Datatype& type = Datatype::byte()) {
  return context.scratch(context.rank == 0 ? count : 0, type);
}

// Leaves the packed blocks of this side in `all` at the speaker.
Steps gather_side(Context context, Buffer own, Buffer all) {
  return gather(own_side(context), own, Buffer::of_bytes(all.base, own.size()), 0);
}

// Reduces this side's input, and swaps the outcome for the other side's.
Steps swap_reductions(Context context, Buffer input, Buffer theirs, const Operation& op) {
  const Buffer ours = speakers_scratch(context, input.count, *input.type);
  co_await reduce(own_side(context), input, ours, op, 0);
  co_await context.exchange(if_speaker(context, 0), ours, if_speaker(context, 0), theirs);
}

}  // namespace

Steps between(Context context, const Barrier&) {
  const Buffer nothing;
  co_await synchronize(own_side(context));
  co_await context.exchange(if_speaker(context, 0), nothing, if_speaker(context, 0), nothing);
  co_await synchronize(own_side(context));
}

Steps between(Context context, const Broadcast& call) {
  if (call.root == this_root) co_await context.put(0, call.data);
  if (call.root < 0) co_return;
  co_await context.get(if_speaker(context, call.root), call.data);
  co_await broadcast(own_side(context), call.data, 0);
}

Steps between(Context context, const Gather& call) {
  if (call.root == this_root) co_await context.get(0, slices_like(call.receive, context.size).whole);
  if (call.root < 0) co_return;
  const Buffer all = speakers_scratch(context, own_side(context).size * call.send.size());
  co_await gather_side(context, call.send, all);
  co_await context.put(if_speaker(context, call.root), all);
}

Steps between(Context context, const Gatherv& call) {
  if (call.root == this_root) co_await receive_blocks(context, call.receive, no_process);
  if (call.root >= 0) co_await context.put(unless_empty(call.send, call.root), call.send);
}

Steps between(Context context, const Scatter& call) {
  if (call.root == this_root) co_await context.put(0, slices_like(call.send, context.size).whole);
  if (call.root < 0) co_return;
  const Buffer all = speakers_scratch(context, own_side(context).size * call.receive.size());
  co_await context.get(if_speaker(context, call.root), all);
  co_await scatter(own_side(context), Buffer::of_bytes(all.base, call.receive.size()), call.receive, 0);
}

Steps between(Context context, const Scatterv& call) {
  if (call.root == this_root) co_await send_blocks(context, call.send, no_process);
  if (call.root >= 0) co_await context.get(unless_empty(call.receive, call.root), call.receive);
}

Steps between(Context context, const Allgather& call) {
  const Buffer ours = speakers_scratch(context, own_side(context).size * call.send.size());
  const Buffer theirs = slices_like(call.receive, context.size).whole;
  co_await gather_side(context, call.send, ours);
  co_await context.exchange(if_speaker(context, 0), ours, if_speaker(context, 0), theirs);
  co_await broadcast(own_side(context), theirs, 0);
}

// Only the other side knows the sizes of this side's blocks, so they go straight to its speaker.
Steps between(Context context, const Allgatherv& call) {
  const Slices theirs =
      packed_slices(context, context.size, [&](int rank) { return call.receive[rank].size(); });
  context.send(unless_empty(call.send, 0), call.send);
  if (context.rank == 0) co_await receive_blocks(context, theirs, no_process);
  co_await context.finish();
  co_await broadcast(own_side(context), theirs.whole, 0);
  for (int rank = 0; rank < context.size; ++rank) copy(theirs[rank], call.receive[rank], theirs[rank].count);
}

Steps between(Context context, const Reduce& call) {
  if (call.root == this_root) co_await context.get(0, call.receive);
  if (call.root < 0) co_return;
  const Buffer ours = speakers_scratch(context, call.receive.count, *call.receive.type);
  co_await reduce(own_side(context), input_of(call), ours, *call.op, 0);
  co_await context.put(if_speaker(context, call.root), ours);
}

Steps between(Context context, const Allreduce& call) {
  co_await swap_reductions(context, input_of(call), call.receive, *call.op);
  co_await broadcast(own_side(context), call.receive, 0);
}

Steps between(Context context, const ReduceScatter& call) {
  const Context side = own_side(context);
  const Slices input = input_of(context, call, side.size);
  const Slices theirs{speakers_scratch(context, input.whole.count, *input.whole.type), side.size,
                      input.firsts};
  co_await swap_reductions(context, input.whole, theirs.whole, *call.op);
  if (context.rank == 0) {
    side.copy(theirs[0], call.receive);
    co_await send_blocks(side, theirs, 0);
  } else {
    co_await side.get(unless_empty(call.receive, 0), call.receive);
  }
}

Steps between(Context, const Scan&) {
  fail(ErrorClass::comm, "scans are not defined on an intercommunicator");
}

Steps between(Context, const NeighborExchange&) {
  fail(ErrorClass::comm, "an intercommunicator has no topology");
}

}  // namespace weft::coll
