// What is special about an mpiexec that MPI_Comm_spawn has started, apart from its slots (slot_requests.hpp).
#pragma once

#include "launcher/options.hpp"

namespace weft::launcher {

// Gives up the binding that this process has from the spawning rank, and finds the programs by the info key
// "path", whose folders are relative to that rank's.
void detach_from_spawning_rank(Options& options);

}  // namespace weft::launcher
