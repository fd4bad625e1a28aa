#include "comm/hardware.hpp"

#include <strings.h>

#include <algorithm>

#include "base/text.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/split.hpp"
#include "os/cpus.hpp"
#include "os/files.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

// The types have hwloc's names, as in the standard's examples, but the topology is read from sysfs.
constexpr std::string_view hardware_scheme = "hwloc://";
constexpr int cpu_bits = 13;

struct HardwareResource {
  std::string type;
  os::CpuSet cpus;
};

std::string read_sysfs(const std::string& path) {
  return std::string(trim(os::read_file(path).value_or("")));
}

// The resources that contain `cpu`, from the largest to the smallest.
std::vector<HardwareResource> resources_of(int cpu) {
  const std::string cpu_folder = fmt::format("/sys/devices/system/cpu/cpu{}/", cpu);
  std::vector<HardwareResource> resources;
  const auto add = [&](std::string type, const std::string& list_file) {
    const os::CpuSet cpus = os::CpuSet::parse(read_sysfs(list_file));
    if (cpus.has(cpu)) resources.push_back({std::move(type), cpus});
  };
  add("Machine", "/sys/devices/system/cpu/present");
  add("Package", cpu_folder + "topology/core_siblings_list");
  for (const std::string& name : os::list_folder(cpu_folder))
    if (name.starts_with("node")) add("NUMANode", cpu_folder + name + "/cpulist");
  for (int index = static_cast<int>(os::list_folder(cpu_folder + "cache").size()); index-- > 0;) {
    const std::string cache = fmt::format("{}cache/index{}/", cpu_folder, index);
    if (read_sysfs(cache + "type") != "Instruction")
      add("L" + read_sysfs(cache + "level") + "Cache", cache + "shared_cpu_list");
  }
  add("Core", cpu_folder + "topology/thread_siblings_list");
  resources.push_back({"PU", os::CpuSet::only(cpu)});
  std::stable_sort(
      resources.begin(), resources.end(),
      [](const HardwareResource& a, const HardwareResource& b) { return a.cpus.count() > b.cpus.count(); });
  return resources;
}

std::vector<HardwareResource> own_resources() {
  return resources_of(os::CpuSet::allowed().members().front());
}

bool is_confined_to(const HardwareResource& resource) {
  os::CpuSet both = os::CpuSet::allowed();
  both |= resource.cpus;
  return both.count() == resource.cpus.count();
}

// The colour includes the job id, because each job numbers its nodes from 0 and jobs share no memory.
Size colour_within_job(const Identity& identity, Size number) {
  return static_cast<Size>(scramble(scramble(static_cast<std::uint32_t>(identity.self.job)) + number) >> 1);
}

Size colour_on_node(const Identity& identity, int first_cpu) {
  return colour_within_job(identity,
                           Size{identity.placement.node_of(identity.self.rank)} << cpu_bits | first_cpu);
}

bool is_true_anywhere(BootstrapCollective& ranks, bool condition) {
  const PackBuffer votes = ranks.gather(0, condition ? PackBuffer().put(true) : PackBuffer());
  return ranks.broadcast(0, PackBuffer().put(!votes.empty())).take<bool>();
}

}  // namespace

std::vector<HardwareUse> describe_hardware() {
  std::vector<HardwareUse> uses;
  for (const HardwareResource& resource : own_resources())
    uses.push_back({std::string(hardware_scheme) + resource.type, is_confined_to(resource)});
  return uses;
}

Size shared_memory_colour(const Endpoint& endpoint) {
  const Identity& identity = endpoint.identity;
  const bool shares_memory = endpoint.node_memory || endpoint.scheduler.is_simulated();
  return shares_memory ? colour_on_node(identity, 0) : colour_within_job(identity, identity.self.rank);
}

std::optional<Size> hardware_colour(const Endpoint& endpoint, std::string_view type) {
  if (type == "mpi_shared_memory") return shared_memory_colour(endpoint);
  if (type.starts_with(hardware_scheme)) type.remove_prefix(hardware_scheme.size());
  for (const HardwareResource& resource : own_resources())
    if (::strcasecmp(resource.type.c_str(), std::string(type).c_str()) == 0 && is_confined_to(resource))
      return colour_on_node(endpoint.identity, resource.cpus.members().front());
  return std::nullopt;
}

HardwareSplit split_by_largest_resource(Communicator& parent, int key) {
  BootstrapCollective ranks = parent.next_bootstrap_collective();
  // All ranks must try the same types, and their nodes may have different ones, so the list is fixed.
  for (const char* name : {"Machine", "Package", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU"}) {
    const std::optional<Size> colour = hardware_colour(parent.endpoint, name);
    const CommunicatorRef made = split(parent, colour, key);
    if (is_true_anywhere(ranks, made && made->local_size() < parent.local_size()))
      return {made, std::string(hardware_scheme) + name};
  }
  return {};
}

}  // namespace weft
