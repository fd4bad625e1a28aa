// MPI_Gather and MPI_Gatherv by messages.
#include <new>

#include "coll/algorithms.hpp"
#include "coll/bundle.hpp"

namespace weft::coll {
namespace {

// At the root: stores the records, of which the first is from rank `first`, and starts to receive the blocks
// that are left out, but for that of `except`.
Steps store_records(Context context, Bytes bundle, const Blocks& blocks, int first, int except) {
  RecordReader records(bundle);
  for (int index = 0, from = first; index < context.size;
       ++index, from = from + 1 < context.size ? from + 1 : 0) {
    if (const std::optional<Bytes> record = records.read()) {
      store_record(context, from, *record, blocks[from]);
    } else if (from != except) {
      context.as_one_of_many().receive_block(from, blocks[from]);
      co_await context.await_window();
    }
  }
}

template <class Collective>
Steps gather_blocks(Context context, Kind kind, const Collective& call) {
  const int root = call.root;
  const Buffer own = own_block(call, root);
  decltype(auto) blocks = blocks_of(call.receive);
  const bool is_root = context.rank == root;
  if (choose(context.team, kind) != Algorithm::tree) {
    if (is_root) co_await receive_blocks(context, blocks, root, own);
    if (!is_root) co_await context.put(unless_empty(own, root), own);
    co_return;
  }
  const Size largest = is_root ? -1 : largest_bundled(context.team, kind, own.size());
  Bytes bundle;
  co_await gather_bundles(context, own, largest, root, &bundle);
  if (is_root) {
    co_await store_records(context, bundle, blocks, root, root);
    context.copy_while_polling(own, blocks[root]);
  } else if (own.size() > largest) {
    context.send(root, own);
  }
  co_await context.finish();
}

}  // namespace

Steps gather_bundles(Context context, Buffer own, Size largest, int root, Bytes* bundle) {
  const Binomial tree(context, root);
  const auto children = static_cast<int>(std::bit_width(static_cast<unsigned>(tree.span - 1)));
  IncomingBundle* const incoming = children > 0 ? context.table<IncomingBundle>(children) : nullptr;
  std::uninitialized_default_construct_n(incoming, children);
  for (int child = 0; child < children; ++child) incoming[child].start(context, context.after(1 << child));
  co_await context.finish();

  Size used = RecordWriter::size_of(own, largest), total = used;
  for (int child = 0; child < children; ++child) total += incoming[child].size();
  IncomingBundle::announce(context, tree.parent, total);
  std::byte* const records = context.table<std::byte>(total);
  for (int child = 0; child < children; used += incoming[child++].size())
    incoming[child].move_to(context, context.after(1 << child), records + used);
  RecordWriter(records).write(own, largest);
  co_await context.finish();
  context.send(tree.parent, Buffer::of_bytes(records, total));
  *bundle = bytes_at(records, total);
}

Steps receive_bundle(Context context, int from, Bytes* bundle) {
  IncomingBundle& incoming = *new (context.table<IncomingBundle>(1)) IncomingBundle;
  incoming.start(context, from);
  co_await context.finish();
  std::byte* const records = context.table<std::byte>(incoming.size());
  incoming.move_to(context, from, records);
  *bundle = bytes_at(records, incoming.size());
  co_await context.finish();
}

Steps within(Context context, const Gather& call) { return gather_blocks(context, Kind::gather, call); }
Steps within(Context context, const Gatherv& call) { return gather_blocks(context, Kind::gatherv, call); }

// The senders' rank 0 is the top of their tree, and passes its bundle on to the root.
Steps between(Context context, const Gather& call) {
  Bytes bundle;
  if (call.root == this_root) {
    co_await receive_bundle(context, 0, &bundle);
    const Blocks blocks = Blocks::uniform(call.receive);
    co_await store_records(context, bundle, blocks, 0, no_process);
  } else if (call.root >= 0) {
    const Size largest = largest_bundled(context.team, Kind::gather, call.send.size());
    co_await gather_bundles(context.among(context.team.local()), call.send, largest, 0, &bundle);
    if (context.rank == 0) send_bundle(context, call.root, bundle);
    if (call.send.size() > largest) context.send(call.root, call.send);
  }
  co_await context.finish();
}

}  // namespace weft::coll
