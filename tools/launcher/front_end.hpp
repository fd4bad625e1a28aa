// The front end: the mpiexec process that the user started. It is the root of the tree of relays and agents,
// prints all output and messages, and decides the exit status.
#pragma once

#include "launcher/job.hpp"

namespace weft::launcher {

// Runs the job to its end, and gives the exit status.
int run_front_end(const Job& job);

}  // namespace weft::launcher
