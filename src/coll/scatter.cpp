// MPI_Scatter and MPI_Scatterv by messages.

#include "coll/algorithms.hpp"
#include "coll/bundle.hpp"

namespace weft::coll {
namespace {

// At the root: the records of all blocks, from that of rank `first` on. The block of `except` is left out.
Bytes make_bundle(const Context& context, const Blocks& blocks, Size largest, int first, int except) {
  const auto largest_for = [&](int rank) { return rank == except ? -1 : largest; };
  Size total = 0;
  for (int rank = 0; rank < context.size; ++rank)
    total += RecordWriter::size_of(blocks[rank], largest_for(rank));
  std::byte* const records = context.table<std::byte>(total);
  RecordWriter writer(records);
  for (int rank = first; rank < context.size; ++rank) writer.write(blocks[rank], largest_for(rank));
  for (int rank = 0; rank < first; ++rank) writer.write(blocks[rank], largest);
  return bytes_at(records, total);
}

// Starts to send each child the records of its subtree, the farthest child first. Returns this rank's record.
std::optional<Bytes> pass_down(const Context& context, const Binomial& tree, Bytes bundle) {
  RecordReader records(bundle);
  const std::optional<Bytes> own = records.read();
  std::array<Bytes, 32> parts;
  int children = 0;
  for (int child = 1; child < tree.farthest_child(); child *= 2) {
    const Bytes start = records.rest();
    for (int index = 0; index < child; ++index) records.read();
    parts[children++] = start.first(start.size() - records.rest().size());
  }
  if (tree.span > 1) parts[children++] = records.rest();
  while (children-- > 0) send_bundle(context, context.after(1 << children), parts[children]);
  return own;
}

// For all but the root. `side` is the group of the receivers, in whose tree `top` gets its bundle from the
// root.
Steps receive_along_tree(Context context, Context side, Buffer own, int top, int root) {
  const Binomial tree(side, top);
  Bytes bundle;
  co_await receive_bundle(side.rank == top ? context : side, side.rank == top ? root : tree.parent, &bundle);
  if (const std::optional<Bytes> record = pass_down(side, tree, bundle))
    store_record(context, root, *record, own);
  else
    context.receive_block(root, own);
  co_await context.finish();
}

template <class Collective>
Steps scatter_blocks(Context context, Kind kind, const Collective& call) {
  const int root = call.root;
  const Buffer own = call.receive;
  decltype(auto) blocks = blocks_of(call.send);
  const bool has_tree = choose(context.team, kind) == Algorithm::tree;
  if (context.rank == root) {
    const Size without_tree = kind == Kind::scatterv ? 0 : all_blocks;
    const Size largest = has_tree ? largest_bundled(context.team, kind, blocks[root].size()) : without_tree;
    if (has_tree)
      pass_down(context, Binomial(context, root), make_bundle(context, blocks, largest, root, root));
    co_await send_blocks(context, blocks, root, own, largest);
  } else if (has_tree) {
    co_await receive_along_tree(context, context, own, root, root);
  } else {
    co_await context.get_block(unless_empty(own, root), own);
  }
}

}  // namespace

Steps within(Context context, const Scatter& call) { return scatter_blocks(context, Kind::scatter, call); }
Steps within(Context context, const Scatterv& call) { return scatter_blocks(context, Kind::scatterv, call); }

// The receivers' rank 0 is the top of their tree.
Steps between(Context context, const Scatter& call) {
  if (call.root == this_root) {
    const Blocks blocks = Blocks::uniform(call.send);
    const Size largest = largest_bundled(context.team, Kind::scatter, call.send.size());
    send_bundle(context, 0, make_bundle(context, blocks, largest, 0, no_process));
    co_await send_blocks(context, blocks, no_process, in_place, largest);
  } else if (call.root >= 0) {
    co_await receive_along_tree(context, context.among(context.team.local()), call.receive, 0, call.root);
  }
}

}  // namespace weft::coll
