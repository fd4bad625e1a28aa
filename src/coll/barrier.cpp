#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Hensgen, Finkel and Manber. In each round a rank signals the one `distance` ahead, and so doubles the
// number of ranks that it is known to have heard of.
Steps barrier_by_dissemination(Party party) {
  const Buffer nothing;
  for (Size distance = 1; distance < party.size; distance *= 2)
    co_await party.exchange(party.after(distance), nothing, party.after(-distance), nothing);
}

// A node's ranks report to their leader, the leaders meet, and each lets its node go.
Steps barrier_by_nodes(Party party, const Nodes& nodes) {
  const Party here = party.among(nodes.here());
  const Binomial tree(here, 0);
  const Buffer nothing;
  for (int child = tree.farthest_child(); child > 0; child /= 2) here.receive(child + here.rank, nothing);
  co_await here.finish();
  if (nodes.leaders()) co_await synchronize(party.among(*nodes.leaders()));
  co_await here.exchange(tree.parent, nothing, tree.parent, nothing);
  for (int child = tree.farthest_child(); child > 0; child /= 2) here.send(child + here.rank, nothing);
  co_await here.finish();
}

}  // namespace

Steps synchronize(Party party) {
  if (party.team.nodes() && choose(party.team, Kind::barrier) == Algorithm::nodes)
    return barrier_by_nodes(party, *party.team.nodes());
  return barrier_by_dissemination(party);
}

Steps within(Party party, const Barrier&) { return synchronize(party); }

}  // namespace weft::coll
