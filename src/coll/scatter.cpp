#include "coll/algorithms.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

void send_to_children(const Context& context, const Binomial& tree, const Slices& bundle) {
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    context.send(context.after(child), bundle.range(child, child + tree.span_of(child)));
}

// Down a binomial tree. Each rank gets the packed blocks of its subtree, its own first.
Steps scatter_by_tree(Context context, Buffer first_block, Buffer own, int root) {
  const Binomial tree(context, root);
  const Slices bundle{context.scratch(tree.span * own.size()), tree.span};
  const Slices all = slices_like(first_block, context.size);
  if (context.rank == root) {
    context.copy(all.range(root, context.size), bundle.range(0, context.size - root));
    context.copy(all.range(0, root), bundle.range(context.size - root, context.size));
  }
  co_await context.get(tree.parent, bundle.whole);
  send_to_children(context, tree, bundle);
  context.copy(context.rank == root ? all[root] : bundle[0], own);
  co_await context.finish();
}

Steps scatter_directly(Context context, Buffer first_block, Buffer own, int root) {
  if (context.rank != root) {
    co_await context.get(root, own);
    co_return;
  }
  const Blocks blocks = Blocks::uniform(first_block);
  co_await send_blocks(context, blocks, root, own);
}

Steps scatterv_directly(Context context, const Scatterv& call) {
  if (context.rank != call.root) {
    co_await context.get(unless_empty(call.receive, call.root), call.receive);
    co_return;
  }
  co_await send_blocks(context, call.send, call.root, call.receive);
}

// Only the root knows all sizes, so those of a subtree's small blocks go down ahead of the blocks.
Steps scatterv_by_tree(Context context, const Scatterv& call) {
  const bool is_root = context.rank == call.root;
  const Binomial tree(context, call.root);
  const Slices sizes{context.scratch(tree.span * Size{sizeof(Size)}), tree.span};
  Size* const size_at = static_cast<Size*>(sizes.whole.base);
  for (int place = 0; is_root && place < context.size; ++place)
    size_at[place] = place == 0 ? 0 : bundled_size(call.send[context.after(place)]);
  co_await context.get(tree.parent, sizes.whole);
  send_to_children(context, tree, sizes);

  const Slices bundle = packed_slices(context, tree.span, [&](int place) { return size_at[place]; });
  for (int place = 1; is_root && place < context.size; ++place)
    if (size_at[place] > 0) context.copy(call.send[context.after(place)], bundle[place]);
  co_await context.get(tree.parent, bundle.whole);
  send_to_children(context, tree, bundle);

  if (is_root) {
    if (!call.receive.is_in_place()) context.copy(call.send[call.root], call.receive);
  } else if (call.receive.size() > largest_bundled_block && size_at[0] == 0) {
    context.receive(call.root, call.receive);
  } else {
    context.copy(bundle[0], call.receive, call.root);
  }
  for (int place = 1; is_root && place < context.size; ++place) {
    const Buffer block = call.send[context.after(place)];
    if (block.size() > largest_bundled_block) context.send(context.after(place), block);
    co_await context.make_room();
  }
  co_await context.finish();
}

}  // namespace

Steps scatter(Context context, Buffer first_block, Buffer own, int root) {
  if (own.size() == 0) return {};
  if (choose(context.team, Kind::scatter, own.size()) == Algorithm::tree)
    return scatter_by_tree(context, first_block, own, root);
  return scatter_directly(context, first_block, own, root);
}

Steps within(Context context, const Scatter& call) {
  if (!call.receive.is_in_place()) return scatter(context, call.send, call.receive, call.root);
  return scatter(context, call.send, Blocks::uniform(call.send)[call.root], call.root);
}

Steps within(Context context, const Scatterv& call) {
  if (choose(context.team, Kind::scatterv) == Algorithm::tree) return scatterv_by_tree(context, call);
  return scatterv_directly(context, call);
}

}  // namespace weft::coll
