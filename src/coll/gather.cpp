#include "coll/algorithms.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Up a binomial tree. Each rank passes on the packed blocks of its subtree, its own first.
Steps gather_by_tree(Context context, Buffer own, Buffer first_block, int root) {
  const Binomial tree(context, root);
  const Slices bundle{context.scratch(tree.span * own.size()), tree.span};
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    context.receive(context.after(child), bundle.range(child, child + tree.span_of(child)));
  context.copy(own, bundle[0]);
  co_await context.finish();
  co_await context.put(tree.parent, bundle.whole);
  if (context.rank != root) co_return;
  const Slices all = slices_like(first_block, context.size);
  context.copy(bundle.range(0, context.size - root), all.range(root, context.size));
  context.copy(bundle.range(context.size - root, context.size), all.range(0, root));
}

Steps gather_directly(Context context, Buffer own, Buffer first_block, int root) {
  if (context.rank != root) {
    co_await context.put(root, own);
    co_return;
  }
  const Blocks blocks = Blocks::uniform(first_block);
  co_await receive_blocks(context, blocks, root, own);
}

Buffer own_block(const Context& context, const Gatherv& call) {
  return call.send.is_in_place() ? call.receive[context.rank] : static_cast<const Buffer&>(call.send);
}

Steps gatherv_directly(Context context, const Gatherv& call) {
  const Buffer own = own_block(context, call);
  if (context.rank != call.root) {
    co_await context.put(unless_empty(own, call.root), own);
    co_return;
  }
  co_await receive_blocks(context, call.receive, call.root, own);
}

// Only the root knows all sizes, so those of a subtree's small blocks go up ahead of the blocks.
Steps gatherv_by_tree(Context context, const Gatherv& call) {
  const Buffer own = own_block(context, call);
  const Binomial tree(context, call.root);
  const Slices sizes{context.scratch(tree.span * Size{sizeof(Size)}), tree.span};
  Size* const size_at = static_cast<Size*>(sizes.whole.base);
  size_at[0] = bundled_size(own);
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    context.receive(context.after(child), sizes.range(child, child + tree.span_of(child)));
  co_await context.finish();
  context.send(tree.parent, sizes.whole);

  const Slices bundle = packed_slices(context, tree.span, [&](int place) { return size_at[place]; });
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    context.receive(context.after(child), bundle.range(child, child + tree.span_of(child)));
  if (size_at[0] > 0) context.copy(own, bundle[0]);
  co_await context.finish();
  if (context.rank != call.root) {
    context.send(tree.parent, bundle.whole);
    co_await context.put(own.size() > largest_bundled_block ? call.root : no_process, own);
    co_return;
  }

  context.copy(own, call.receive[call.root]);
  for (int place = 1; place < context.size; ++place) {
    const int from = context.after(place);
    const Buffer block = call.receive[from];
    if (block.size() > largest_bundled_block && size_at[place] == 0)
      context.receive(from, block);
    else
      context.copy(bundle[place], block, from);
    co_await context.make_room();
  }
  co_await context.finish();
}

}  // namespace

Steps gather(Context context, Buffer own, Buffer first_block, int root) {
  if (own.size() == 0) return {};
  if (choose(context.team, Kind::gather, own.size()) == Algorithm::tree)
    return gather_by_tree(context, own, first_block, root);
  return gather_directly(context, own, first_block, root);
}

Steps within(Context context, const Gather& call) {
  if (!call.send.is_in_place()) return gather(context, call.send, call.receive, call.root);
  return gather(context, Blocks::uniform(call.receive)[call.root], call.receive, call.root);
}

Steps within(Context context, const Gatherv& call) {
  if (choose(context.team, Kind::gatherv) == Algorithm::tree) return gatherv_by_tree(context, call);
  return gatherv_directly(context, call);
}

}  // namespace weft::coll
