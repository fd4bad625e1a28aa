// MPI_Barrier by messages.
#include "coll/algorithms.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Hensgen, Finkel and Manber. In each round a rank signals the rank `distance` ahead, which doubles the
// number of ranks whose arrival that rank knows of.
Steps barrier_by_dissemination(Context context) {
  const Buffer nothing;
  for (Size distance = 1; distance < context.size; distance *= 2)
    co_await context.exchange(context.after(distance), nothing, context.after(-distance), nothing);
}

// A node's ranks report to their leader, the leaders do a barrier, and each releases its node.
Steps barrier_by_nodes(Context context, const Nodes& nodes) {
  const Context here = context.among(nodes.here());
  const Binomial tree(here, 0);
  const Buffer nothing;
  for (int child = tree.farthest_child(); child > 0; child /= 2) here.receive(child + here.rank, nothing);
  co_await here.finish();
  if (nodes.leaders()) co_await synchronize(context.among(*nodes.leaders()));
  co_await here.exchange(tree.parent, nothing, tree.parent, nothing);
  for (int child = tree.farthest_child(); child > 0; child /= 2) here.send(child + here.rank, nothing);
  co_await here.finish();
}

}  // namespace

Steps synchronize(Context context) {
  if (context.team.nodes() && choose(context.team, Kind::barrier) == Algorithm::nodes)
    return barrier_by_nodes(context, *context.team.nodes());
  return barrier_by_dissemination(context);
}

Steps within(Context context, const Barrier&) { return synchronize(context); }

}  // namespace weft::coll
