#include "coll/algorithms.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Up a binomial tree. Each rank passes on the packed blocks of its subtree, its own first.
Steps gather_by_tree(Party party, Buffer own, Buffer first_block, int root) {
  const Binomial tree(party, root);
  const Slices bundle{party.scratch(tree.span * own.size()), tree.span};
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    party.receive(party.after(child), bundle.range(child, child + tree.span_of(child)));
  party.copy(own, bundle[0]);
  co_await party.finish();
  co_await party.put(tree.parent, bundle.whole);
  if (party.rank != root) co_return;
  const Slices all = slices_like(first_block, party.size);
  party.copy(bundle.range(0, party.size - root), all.range(root, party.size));
  party.copy(bundle.range(party.size - root, party.size), all.range(0, root));
}

Steps gather_directly(Party party, Buffer own, Buffer first_block, int root) {
  if (party.rank != root) {
    co_await party.put(root, own);
    co_return;
  }
  const Blocks blocks = Blocks::uniform(first_block);
  co_await receive_blocks(party, blocks, root, own);
}

Buffer own_block(const Party& party, const Gatherv& call) {
  return call.send.is_in_place() ? call.receive[party.rank] : static_cast<const Buffer&>(call.send);
}

Steps gatherv_directly(Party party, const Gatherv& call) {
  const Buffer own = own_block(party, call);
  if (party.rank != call.root) {
    co_await party.put(unless_empty(own, call.root), own);
    co_return;
  }
  co_await receive_blocks(party, call.receive, call.root, own);
}

// Only the root knows all sizes, so those of a subtree's small blocks go up ahead of the blocks.
Steps gatherv_by_tree(Party party, const Gatherv& call) {
  const Buffer own = own_block(party, call);
  const Binomial tree(party, call.root);
  const Slices sizes{party.scratch(tree.span * Size{sizeof(Size)}), tree.span};
  Size* const size_at = static_cast<Size*>(sizes.whole.base);
  size_at[0] = bundled_size(own);
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    party.receive(party.after(child), sizes.range(child, child + tree.span_of(child)));
  co_await party.finish();
  party.send(tree.parent, sizes.whole);

  const Slices bundle = packed_slices(party, tree.span, [&](int place) { return size_at[place]; });
  for (int child = tree.farthest_child(); child > 0; child /= 2)
    party.receive(party.after(child), bundle.range(child, child + tree.span_of(child)));
  if (size_at[0] > 0) party.copy(own, bundle[0]);
  co_await party.finish();
  if (party.rank != call.root) {
    party.send(tree.parent, bundle.whole);
    co_await party.put(own.size() > largest_bundled_block ? call.root : no_process, own);
    co_return;
  }

  party.copy(own, call.receive[call.root]);
  for (int place = 1; place < party.size; ++place) {
    const int from = party.after(place);
    const Buffer block = call.receive[from];
    if (block.size() > largest_bundled_block && size_at[place] == 0)
      party.receive(from, block);
    else
      party.copy(bundle[place], block, from);
    co_await party.make_room();
  }
  co_await party.finish();
}

}  // namespace

Steps gather(Party party, Buffer own, Buffer first_block, int root) {
  if (own.size() == 0) return {};
  if (choose(party.team, Kind::gather, own.size()) == Algorithm::tree)
    return gather_by_tree(party, own, first_block, root);
  return gather_directly(party, own, first_block, root);
}

Steps within(Party party, const Gather& call) {
  if (!call.send.is_in_place()) return gather(party, call.send, call.receive, call.root);
  return gather(party, Blocks::uniform(call.receive)[call.root], call.receive, call.root);
}

Steps within(Party party, const Gatherv& call) {
  if (choose(party.team, Kind::gatherv) == Algorithm::tree) return gatherv_by_tree(party, call);
  return gatherv_directly(party, call);
}

}  // namespace weft::coll
