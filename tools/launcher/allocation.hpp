// The hosts that a batch scheduler has given to the job in which mpiexec runs.
#pragma once

#include "launcher/environment.hpp"
#include "launcher/hosts.hpp"

namespace weft::launcher {

enum class Scheduler { none, flux, slurm, pbs, lsf, grid_engine, cobalt, load_leveler };

// Flux comes first, since it often runs inside another scheduler's allocation.
Scheduler scheduler_of(const Environment& environment);

// Every entry has a number of slots. Empty outside an allocation. Throws if the allocation cannot be read.
HostList allocated_hosts(const Environment& environment);

// Parses Flux's resource set "R", version 1 of its RFC 20. A host has a slot for each core.
HostList parse_flux_resources(const std::string& json);

}  // namespace weft::launcher
