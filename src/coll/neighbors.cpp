// The neighbourhood collectives, by messages.
#include "coll/algorithms.hpp"

namespace weft::coll {

// All transfers start at once: they are as many as the program has asked for, and in an arbitrary graph no
// smaller set is sure to finish.
Steps within(Context context, const NeighborExchange& call) {
  for (int index = 0; index < static_cast<int>(call.destinations.size()); ++index)
    context.send(call.destinations[index], call.send[index]);
  // On a periodic dimension of one or two ranks, both neighbours are the same rank. Its first message went
  // down, so it belongs in the block for the upper neighbour.
  const int swap_pairs = call.is_grid ? 1 : 0;
  for (int index = 0; index < static_cast<int>(call.sources.size()); ++index)
    context.receive_block(call.sources[index ^ swap_pairs], call.receive[index ^ swap_pairs]);
  co_await context.finish();
}

}  // namespace weft::coll
