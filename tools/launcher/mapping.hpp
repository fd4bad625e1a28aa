// Mapping: which host each rank runs on.
#pragma once

#include "launcher/job.hpp"

namespace weft::launcher {

// Gives each part its number of ranks. In `job` it sets the hosts, the placement, the local node, the
// universe size and the slots for spawned jobs. `environment` is mpiexec's own.
void map_ranks(Options& options, const Environment& environment, Job& job);

}  // namespace weft::launcher
