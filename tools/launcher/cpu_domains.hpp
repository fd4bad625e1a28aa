// This host's sockets, caches and cores as binding options count them: only those that the process may use,
// in the order of the hardware. That is hwloc's logical order, and often not the order of the CPUs' numbers.
//
// A level is "socket", "numa", "l3cache", "l2cache", "l1cache", "core" or "hwthread". Two more go by the
// kernel's numbers: "cpu" is one CPU, and "physical" is the core that has that CPU.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/cpus.hpp"

namespace weft::launcher {

inline constexpr int most_cpus = 8192;

class CpuDomains {
 public:
  // `root` is put before the paths of /sys.
  explicit CpuDomains(const os::CpuSet& allowed = os::CpuSet::allowed(), std::string root = "")
      : allowed_(allowed), root_(std::move(root)) {}

  // How many domains the level has. It reads less of /sys than all().
  int count(std::string_view level) const { return static_cast<int>(divide(level).size()); }
  const std::vector<os::CpuSet>& all(const std::string& level);
  // The part of each domain that is in `area`, where there is one.
  std::vector<os::CpuSet> inside(const std::string& level, const os::CpuSet& area);

  // `list` has pieces with semicolons between. A piece is the numbers of domains of `level`, as in "0-2,5" or
  // "*", or SOCKETS:DOMAINS, or SOCKETS:CORES:THREADS. Nothing if this host lacks one of them.
  std::optional<os::CpuSet> find(const std::string& level, std::string_view list);

 private:
  std::vector<os::CpuSet> divide(std::string_view level) const;
  std::optional<os::CpuSet> numbered(const std::string& level, const os::CpuSet& area, int number);
  std::optional<os::CpuSet> find_piece(const std::string& level, std::string_view piece);

  os::CpuSet allowed_;
  std::string root_;
  std::map<std::string, std::vector<os::CpuSet>> domains_;  // by level
};

// Throws unless CpuDomains::find can read `list`.
void check_cpu_list(std::string_view list);

}  // namespace weft::launcher
