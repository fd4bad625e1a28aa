// The node's sockets, NUMA nodes, caches and cores. This is the only code that reads them from sysfs.
//
// A domain is the set of CPUs that share one such part. Nothing is read before it is asked for, so a rank
// that never asks pays nothing at start-up.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/types.hpp"
#include "os/cpus.hpp"

namespace weft {

// Names a CPU's socket and its L3 domain. Only equality has a meaning.
struct CpuPlace {
  int socket = 0, l3 = 0;

  bool operator==(const CpuPlace&) const = default;
};

class NodeTopology {
 public:
  enum class Level { machine, socket, numa, l3, l2, l1, core, thread };

  // `root` is prefixed to the paths of /sys, for tests.
  explicit NodeTopology(const std::string& root = "") : system_(root + "/sys/devices/system") {}

  // The domain that holds `cpu`. It is empty if the kernel knows no such level.
  os::CpuSet domain_of(Level level, int cpu) const;
  // Divides `cpus` among the domains of a level.
  std::vector<os::CpuSet> divide(Level level, const os::CpuSet& cpus) const;
  // The place of a rank that is bound to `cpus`: the lowest CPU of the domain that holds them all. Nothing if
  // the rank can run in several domains.
  std::optional<int> place_of(Level level, const os::CpuSet& cpus) const;
  // Levels that the kernel does not know count as one domain.
  CpuPlace locate(int cpu) const;

 private:
  std::vector<os::CpuSet> numa_nodes() const;
  os::CpuSet cache_of(int cache_level, int cpu) const;

  std::string system_;
};

// Tells whether a node's ranks compete for memory bandwidth, so that a second copy costs them all.
// True if more than eight ranks run at once for each NUMA node, which is about as many cores as its memory
// can serve at their full speed. The ranks are taken to be spread over the job's CPUs, and those to fill as
// few NUMA nodes as they can.
inline bool is_memory_bound(const os::CpuShare& share, const NodeTopology& topology = NodeTopology()) {
  constexpr int cores_served = 8;
  const int running = std::min(share.count, share.cpus);
  if (running <= cores_served) return false;
  const os::CpuSet machine = topology.domain_of(NodeTopology::Level::machine, 0);
  const Size numa_nodes = std::ssize(topology.divide(NodeTopology::Level::numa, machine));
  return running > cores_served * divide_up(share.cpus * numa_nodes, std::max(machine.count(), share.cpus));
}

// Spreads a node's ranks evenly over its adapters, for verbs and ofi.
// Which of its `near` adapters, of the node's `all`, the rank of `local_index` takes. Ranks with the same
// near adapters are consecutive, or placed round-robin. Adding `local_index / period` keeps the latter from
// all taking one.
inline std::size_t adapter_for_rank(std::size_t local_index, std::size_t near, std::size_t all) {
  const std::size_t period = std::lcm(near, all / near);
  return (local_index + local_index / period) % near;
}

}  // namespace weft
