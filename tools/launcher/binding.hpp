// Binding: which CPUs each rank of this node may use.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/environment.hpp"
#include "launcher/plan.hpp"
#include "os/cpus.hpp"

namespace weft::launcher {

// What a rank's OpenMP runtime will do.
struct Threading {
  int threads = 0;    // 0 for a rank that shows no sign of threads, and 1 if their number is not set
  bool pins = false;  // the runtime binds each thread, starting from the first CPU that the rank may use
};
Threading threading_of(const std::string& executable, const Environment& environment);

struct LocalRank {
  int rank = 0;
  Threading threading;
};

struct Bindings {
  std::vector<os::CpuSet> cpus;    // for each rank, or none if they all stay unbound
  std::vector<std::string> notes;  // say what does not fit
};

// `first_slot` is set for a spawned job: other jobs have the slots of this host that come before it.
// `root` is put before the paths of /sys.
Bindings bind_ranks(const Binding& binding, std::span<const LocalRank> ranks, const os::CpuSet& allowed,
                    std::optional<int> first_slot = std::nullopt, const std::string& root = "");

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
