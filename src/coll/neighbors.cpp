#include "coll/algorithms.hpp"

namespace weft::coll {

// All transfers start at once: they are as many as the program has asked for, and in an arbitrary graph no
// smaller set is sure to finish.
Steps within(Context context, const NeighborExchange& call) {
  for (int index = 0; index < static_cast<int>(call.destinations.size()); ++index)
    context.send(call.destinations[index], call.send[index]);
  // On a short periodic dimension both neighbours are one rank, whose first message is the one from above.
  const int swap_pairs = call.is_grid ? 1 : 0;
  for (int index = 0; index < static_cast<int>(call.sources.size()); ++index)
    context.receive_block(call.sources[index ^ swap_pairs], call.receive[index ^ swap_pairs]);
  co_await context.finish();
}

}  // namespace weft::coll
