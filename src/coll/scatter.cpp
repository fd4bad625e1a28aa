#include "coll/algorithms.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

void send_to_children(const Party& party, const Binomial& tree, const Slices& bundle) {
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    party.send(party.after(child), bundle.range(child, child + tree.span_of(child)));
}

// Down a binomial tree. Each rank gets the packed blocks of its subtree, its own first.
Steps scatter_by_tree(Party party, Buffer first_block, Buffer own, int root) {
  const Binomial tree(party, root);
  const Slices bundle{party.scratch(tree.span * own.size()), tree.span};
  const Slices all = slices_like(first_block, party.size);
  if (party.rank == root) {
    party.copy(all.range(root, party.size), bundle.range(0, party.size - root));
    party.copy(all.range(0, root), bundle.range(party.size - root, party.size));
  }
  co_await party.get(tree.parent, bundle.whole);
  send_to_children(party, tree, bundle);
  party.copy(party.rank == root ? all[root] : bundle[0], own);
  co_await party.finish();
}

Steps scatter_directly(Party party, Buffer first_block, Buffer own, int root) {
  if (party.rank != root) {
    co_await party.get(root, own);
    co_return;
  }
  const Blocks blocks = Blocks::uniform(first_block);
  co_await send_blocks(party, blocks, root, own);
}

Steps scatterv_directly(Party party, const Scatterv& call) {
  if (party.rank != call.root) {
    co_await party.get(unless_empty(call.receive, call.root), call.receive);
    co_return;
  }
  co_await send_blocks(party, call.send, call.root, call.receive);
}

// Only the root knows all sizes, so those of a subtree's small blocks go down ahead of the blocks.
Steps scatterv_by_tree(Party party, const Scatterv& call) {
  const bool is_root = party.rank == call.root;
  const Binomial tree(party, call.root);
  const Slices sizes{party.scratch(tree.span * Size{sizeof(Size)}), tree.span};
  Size* const size_at = static_cast<Size*>(sizes.whole.base);
  for (int place = 0; is_root && place < party.size; ++place)
    size_at[place] = place == 0 ? 0 : bundled_size(call.send[party.after(place)]);
  co_await party.get(tree.parent, sizes.whole);
  send_to_children(party, tree, sizes);

  const Slices bundle = packed_slices(party, tree.span, [&](int place) { return size_at[place]; });
  for (int place = 1; is_root && place < party.size; ++place)
    if (size_at[place] > 0) party.copy(call.send[party.after(place)], bundle[place]);
  co_await party.get(tree.parent, bundle.whole);
  send_to_children(party, tree, bundle);

  if (is_root) {
    if (!call.receive.is_in_place()) party.copy(call.send[call.root], call.receive);
  } else if (call.receive.size() > largest_bundled_block && size_at[0] == 0) {
    party.receive(call.root, call.receive);
  } else {
    party.copy(bundle[0], call.receive, call.root);
  }
  for (int place = 1; is_root && place < party.size; ++place) {
    const Buffer block = call.send[party.after(place)];
    if (block.size() > largest_bundled_block) party.send(party.after(place), block);
    co_await party.make_room();
  }
  co_await party.finish();
}

}  // namespace

Steps scatter(Party party, Buffer first_block, Buffer own, int root) {
  if (own.size() == 0) return {};
  if (choose(party.team, Kind::scatter, own.size()) == Algorithm::tree)
    return scatter_by_tree(party, first_block, own, root);
  return scatter_directly(party, first_block, own, root);
}

Steps within(Party party, const Scatter& call) {
  if (!call.receive.is_in_place()) return scatter(party, call.send, call.receive, call.root);
  return scatter(party, call.send, Blocks::uniform(call.send)[call.root], call.root);
}

Steps within(Party party, const Scatterv& call) {
  if (choose(party.team, Kind::scatterv) == Algorithm::tree) return scatterv_by_tree(party, call);
  return scatterv_directly(party, call);
}

}  // namespace weft::coll
