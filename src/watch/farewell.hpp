// The barrier of MPI_Finalize. It is also the last chance to see that ranks have disagreed on a collective
// call of the world, such as a final broadcast in which two ranks took themselves for the root.
#pragma once

#include "comm/bootstrap_collective.hpp"
#include "comm/communicator.hpp"
#include "watch/watch.hpp"

namespace weft::watch {

// Collective over `farewell`, which has the ranks of `world`.
void take_leave(BootstrapCollective& farewell, const Communicator& world, Watch& watch);

}  // namespace weft::watch
