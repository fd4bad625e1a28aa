#include "node/topology.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace weft {
namespace {

// The machine has 192 CPUs, of which the job may use `cpus`. With no NUMA nodes, sysfs has none of their
// files.
bool is_bound_on(int numa_nodes, int ranks, int cpus) {
  const std::string root = fmt::format("{}weft-memory-load-{}", testing::TempDir(), ::getpid());
  const auto write = [&](const std::string& name, int first, int count) {
    const std::filesystem::path path = root + "/sys/devices/system/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << first << '-' << first + count - 1 << '\n';
  };
  write("cpu/present", 0, 192);
  if (numa_nodes > 0) write("node/has_cpu", 0, numa_nodes);
  for (int node = 0; node < numa_nodes; ++node)
    write(fmt::format("node/node{}/cpulist", node), node * 192 / numa_nodes, 192 / numa_nodes);
  const bool is_bound = is_memory_bound({0, ranks, cpus}, NodeTopology(root));
  std::filesystem::remove_all(root);
  return is_bound;
}

TEST(MemoryLoad, follows_the_ranks_for_each_numa_node) {
  EXPECT_TRUE(is_bound_on(2, 192, 192));
  EXPECT_TRUE(is_bound_on(8, 192, 192));
  EXPECT_TRUE(is_bound_on(2, 17, 192));
  EXPECT_FALSE(is_bound_on(2, 16, 192));
  EXPECT_FALSE(is_bound_on(8, 64, 192));
  EXPECT_TRUE(is_bound_on(0, 9, 192));
}

TEST(MemoryLoad, counts_only_the_cpus_of_the_job) {
  EXPECT_TRUE(is_bound_on(8, 24, 24));
  EXPECT_FALSE(is_bound_on(8, 192, 2));
  EXPECT_FALSE(is_bound_on(8, 192, 0));
}

}  // namespace
}  // namespace weft
