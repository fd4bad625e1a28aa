// The barrier of MPI_Finalize. It also compares the ranks' collective calls on MPI_COMM_WORLD, to find a
// mismatch that no later call has exposed, such as a last broadcast with two roots. After it, rank 0 warns
// of the requests that were never completed and the messages that were never received.
#pragma once

#include "comm/bootstrap_collective.hpp"
#include "comm/communicator.hpp"
#include "watch/watchdog.hpp"

namespace weft::watch {

// Collective over `job`, which has the same ranks as `world`.
void finalize_barrier(BootstrapCollective& job, const Communicator& world, Watchdog& watch);

}  // namespace weft::watch
