#include "comm/hardware.hpp"

#include <strings.h>

#include "comm/creation.hpp"
#include "node/topology.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

constexpr std::string_view hardware_scheme = "hwloc://";
constexpr int cpu_bits = 13;

// The types have hwloc's names, as in the standard's examples.
using Level = NodeTopology::Level;
constexpr std::pair<const char*, Level> hardware_types[] = {
    {"Machine", Level::machine}, {"Package", Level::socket}, {"NUMANode", Level::numa},
    {"L3Cache", Level::l3},      {"L2Cache", Level::l2},     {"L1Cache", Level::l1},
    {"Core", Level::core},       {"PU", Level::thread}};

// The colour includes the job id, because each job numbers its nodes from 0 and jobs share no memory.
Size colour_within_job(const Identity& identity, Size number) {
  return static_cast<Size>(scramble(scramble(static_cast<std::uint32_t>(identity.self.job)) + number) >> 1);
}

Size colour_on_node(const Identity& identity, int first_cpu) {
  return colour_within_job(identity, Size{identity.node()} << cpu_bits | first_cpu);
}

bool is_true_anywhere(BootstrapCollective& ranks, bool condition) {
  const PackBuffer votes = ranks.gather(0, condition ? PackBuffer().put(true) : PackBuffer());
  return ranks.broadcast(0, PackBuffer().put(!votes.empty())).take<bool>();
}

}  // namespace

std::vector<HardwareUse> describe_hardware() {
  const NodeTopology topology;
  const os::CpuSet cpus = os::CpuSet::allowed();
  std::vector<HardwareUse> uses;
  for (const auto& [name, level] : hardware_types)
    if (topology.domain_of(level, cpus.members().front()).count() > 0)
      uses.push_back({std::string(hardware_scheme) + name, topology.place_of(level, cpus).has_value()});
  return uses;
}

Size own_colour(const Endpoint& endpoint) {
  return colour_within_job(endpoint.identity, -1 - Size{endpoint.identity.self.rank});
}

Size shared_memory_colour(const Endpoint& endpoint) {
  const bool shares_memory = endpoint.node_memory || endpoint.scheduler.is_simulated();
  return shares_memory ? colour_on_node(endpoint.identity, 0) : own_colour(endpoint);
}

std::optional<Size> hardware_colour(const Endpoint& endpoint, std::string_view type) {
  if (type == "mpi_shared_memory") return shared_memory_colour(endpoint);
  if (type.starts_with(hardware_scheme)) type.remove_prefix(hardware_scheme.size());
  for (const auto& [name, level] : hardware_types)
    if (::strcasecmp(name, std::string(type).c_str()) == 0)
      if (const std::optional<int> place = NodeTopology().place_of(level, os::CpuSet::allowed()))
        return colour_on_node(endpoint.identity, *place);
  return std::nullopt;
}

HardwareSplit split_by_largest_resource(Communicator& parent, int key) {
  BootstrapCollective ranks = parent.next_bootstrap_collective();
  // All ranks must try the same types, and their nodes may have different ones, so the list is fixed.
  for (const auto& [name, level] : hardware_types) {
    const CommunicatorRef made = split(parent, hardware_colour(parent.endpoint, name), key);
    if (is_true_anywhere(ranks, made && made->local_size() < parent.local_size()))
      return {made, std::string(hardware_scheme) + name};
  }
  return {};
}

}  // namespace weft
