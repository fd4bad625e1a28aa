// Binding: which CPUs each rank of this node may use.
#pragma once

#include <string_view>
#include <vector>

#include "launcher/plan.hpp"
#include "os/cpus.hpp"

namespace weft::launcher {

// The parts of `allowed` that share a "hwthread", "core", "l3cache", "numa" or "socket".
std::vector<os::CpuSet> find_domains(std::string_view kind, const os::CpuSet& allowed,
                                     const std::string& root);

// One CPU set for each of `ranks`, or none if they stay unbound. `root` is put before the paths of /sys.
std::vector<os::CpuSet> bind_ranks(const Plan& plan, int ranks, const os::CpuSet& allowed,
                                   const std::string& root = "");

// Picks a different CPU for each rank to move to in MPI_Init, if possible the one that it is on. Unbound
// ranks may start on the same CPU, and while they spin the scheduler is slow to separate them.
class StartCpus {
 public:
  explicit StartCpus(int ranks) : cpus_(ranks, -1) {}

  // The rank's CPU; -1 if none is left, or the node has one rank.
  int assign(int local_rank, int current_cpu, const os::CpuSet& allowed);

 private:
  std::vector<int> cpus_;
  os::CpuSet taken_;
};

}  // namespace weft::launcher
