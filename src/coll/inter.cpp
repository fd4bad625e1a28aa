// Collectives on intercommunicators. Rank 0 of each group is its leader and exchanges data with the other
// group. The rest is a collective within the group.

#include "coll/algorithms.hpp"
#include "coll/bundle.hpp"

namespace weft::coll {
namespace {

Context own_side(const Context& context) { return context.among(context.team.local()); }

// `remote` on the leader, and `no_process` on the other ranks.
int if_leader(const Context& context, int remote) { return context.rank == 0 ? remote : no_process; }

Buffer leaders_scratch(const Context& context, Size count, const Datatype& type = Datatype::byte()) {
  return context.scratch(context.rank == 0 ? count : 0, type);
}

// The leaders swap their groups' bundles, and the blocks that are left out go straight to the other group's
// leader. Each leader then broadcasts a table of the blocks' sizes, followed by their packed bytes. If all
// sizes are equal, the table is one negative entry, ~size.
template <class Collective>
Steps allgather_between(Context context, Kind gather_kind, const Collective& call) {
  const Buffer own = call.send;
  decltype(auto) blocks = blocks_of(call.receive);
  const Size largest = largest_bundled(context.team, gather_kind, own.size());
  Bytes ours;
  co_await gather_bundles(own_side(context), own, largest, 0, &ours);
  const Size* const firsts =
      running_totals(context, context.size, [&](int rank) { return blocks[rank].size(); });
  const Size most_bundled = std::min(firsts[context.size], context.size * largest);
  const Buffer theirs = leaders_scratch(context, context.size * RecordWriter::header_size + most_bundled);
  Arrival bundle;
  context.send(if_leader(context, 0), Buffer::of_bytes(ours.data(), std::ssize(ours)));
  context.receive_up_to(if_leader(context, 0), theirs, bundle);
  co_await context.finish();
  if (own.size() > largest) context.send(0, own);

  constexpr Size entry_size = sizeof(Size);
  const Size table_size = context.size * entry_size;
  Buffer message = context.scratch(table_size + firsts[context.size]);
  Size* sizes = static_cast<Size*>(message.base);
  Size bytes = table_size;
  if (context.rank == 0) {
    const Slices places{message.elements(table_size, firsts[context.size]), context.size, firsts};
    Arrival* const arrivals = context.table<Arrival>(context.size);
    RecordReader records(bytes_at(theirs.base, bundle.bytes));
    for (int rank = 0; rank < context.size; ++rank) {
      if (const std::optional<Bytes> record = records.read()) {
        store_record(context, rank, *record, places[rank]);
        arrivals[rank] = {std::ssize(*record)};
      } else {
        context.as_one_of_many().receive_up_to(rank, places[rank], arrivals[rank]);
        co_await context.await_window();
      }
    }
    co_await context.finish();
    for (int rank = 0; rank < context.size; bytes += sizes[rank++]) {
      sizes[rank] = arrivals[rank].bytes;
      if (table_size + firsts[rank] != bytes)
        copy(places[rank], message.elements(bytes, sizes[rank]), sizes[rank]);
    }
    if (std::count(sizes, sizes + context.size, sizes[0]) == context.size) {
      sizes += context.size - 1;
      sizes[0] = ~sizes[0];
      bytes -= table_size - entry_size;
      message = Buffer::of_bytes(sizes, bytes);
    }
  }
  co_await broadcast_up_to(own_side(context), message, 0, bytes, &bytes);
  co_await context.finish();

  const bool are_equal = sizes[0] < 0;
  Size at = are_equal ? entry_size : table_size;
  for (int rank = 0; rank < context.size; ++rank) {
    const Size sent = are_equal ? ~sizes[0] : sizes[rank];
    context.check_block(rank, sent, blocks[rank].size());
    copy(message.elements(at, sent), blocks[rank], sent);
    at += sent;
  }
}

// Reduces this group's input at its leader, which swaps the result for that of the other group.
Steps swap_reductions(Context context, Buffer input, Buffer theirs, const Operation& op) {
  const Buffer ours = leaders_scratch(context, input.count, *input.type);
  co_await reduce(own_side(context), input, ours, op, 0);
  co_await context.exchange(if_leader(context, 0), ours, if_leader(context, 0), theirs);
}

}  // namespace

Steps between(Context context, const Barrier&) {
  const Buffer nothing;
  co_await synchronize(own_side(context));
  co_await context.exchange(if_leader(context, 0), nothing, if_leader(context, 0), nothing);
  co_await synchronize(own_side(context));
}

Steps between(Context context, const Broadcast& call) {
  if (call.root == this_root) co_await context.put(0, call.data);
  if (call.root < 0) co_return;
  Arrival arrival;
  context.receive_up_to(if_leader(context, call.root), call.data, arrival);
  co_await context.finish();
  co_await broadcast_up_to(own_side(context), call.data, 0, arrival.bytes, &arrival.bytes);
  context.check_block(call.root, arrival.bytes, call.data.size());
}

Steps between(Context context, const Gatherv& call) {
  if (call.root == this_root) co_await receive_blocks(context, call.receive, no_process);
  if (call.root >= 0) co_await context.put(unless_empty(call.send, call.root), call.send);
}

Steps between(Context context, const Scatterv& call) {
  if (call.root == this_root) co_await send_blocks(context, call.send, no_process);
  if (call.root >= 0) co_await context.get_block(unless_empty(call.receive, call.root), call.receive);
}

Steps between(Context context, const Allgather& call) {
  return allgather_between(context, Kind::gather, call);
}
Steps between(Context context, const Allgatherv& call) {
  return allgather_between(context, Kind::gatherv, call);
}

Steps between(Context context, const Reduce& call) {
  if (call.root == this_root) co_await context.get(0, call.receive);
  if (call.root < 0) co_return;
  const Buffer ours = leaders_scratch(context, call.receive.count, *call.receive.type);
  co_await reduce(own_side(context), input_of(call), ours, *call.op, 0);
  co_await context.put(if_leader(context, call.root), ours);
}

Steps between(Context context, const Allreduce& call) {
  co_await swap_reductions(context, input_of(call), call.receive, *call.op);
  co_await broadcast(own_side(context), call.receive, 0);
}

Steps between(Context context, const ReduceScatter& call) {
  const Context side = own_side(context);
  const Slices input = input_of(context, call, side.size);
  const Slices theirs{leaders_scratch(context, input.whole.count, *input.whole.type), side.size,
                      input.firsts};
  co_await swap_reductions(context, input.whole, theirs.whole, *call.op);
  if (context.rank == 0) {
    side.copy(theirs[0], call.receive);
    co_await send_blocks(side, theirs, 0);
  } else {
    co_await side.get(unless_empty(call.receive, 0), call.receive);
  }
}

}  // namespace weft::coll
