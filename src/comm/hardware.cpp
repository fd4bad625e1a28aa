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

// The names are hwloc's, as in the standard's examples. The facts come from the kernel.
constexpr std::string_view hardware_scheme = "hwloc://";
constexpr int cpu_bits = 13;

struct Part {
  std::string type;
  os::CpuSet cpus;
};

std::string kernel_says(const std::string& path) {
  return std::string(trim(os::read_file(path).value_or("")));
}

// The parts that hold this processor, from the largest to the smallest.
std::vector<Part> parts_around(int cpu) {
  const std::string home = fmt::format("/sys/devices/system/cpu/cpu{}/", cpu);
  std::vector<Part> parts;
  const auto add = [&](std::string type, const std::string& list_file) {
    const os::CpuSet cpus = os::CpuSet::parse(kernel_says(list_file));
    if (cpus.has(cpu)) parts.push_back({std::move(type), cpus});
  };
  add("Machine", "/sys/devices/system/cpu/present");
  add("Package", home + "topology/core_siblings_list");
  for (const std::string& name : os::list_folder(home))
    if (name.starts_with("node")) add("NUMANode", home + name + "/cpulist");
  for (int index = static_cast<int>(os::list_folder(home + "cache").size()); index-- > 0;) {
    const std::string cache = fmt::format("{}cache/index{}/", home, index);
    if (kernel_says(cache + "type") != "Instruction")
      add("L" + kernel_says(cache + "level") + "Cache", cache + "shared_cpu_list");
  }
  add("Core", home + "topology/thread_siblings_list");
  parts.push_back({"PU", os::CpuSet::only(cpu)});
  std::stable_sort(parts.begin(), parts.end(),
                   [](const Part& a, const Part& b) { return a.cpus.count() > b.cpus.count(); });
  return parts;
}

std::vector<Part> own_parts() { return parts_around(os::CpuSet::allowed().members().front()); }

bool is_confined_to(const Part& part) {
  os::CpuSet both = os::CpuSet::allowed();
  both |= part.cpus;
  return both.count() == part.cpus.count();
}

// Jobs number their nodes apart and share no memory, so a job is part of the colour.
Size colour_within_job(const Identity& identity, Size number) {
  return static_cast<Size>(scramble(scramble(static_cast<std::uint32_t>(identity.self.job)) + number) >> 1);
}

Size colour_on_node(const Identity& identity, int first_cpu) {
  return colour_within_job(identity,
                           Size{identity.placement.node_of(identity.self.rank)} << cpu_bits | first_cpu);
}

bool anyone_agrees(BootstrapCollective& collective, bool agrees) {
  const PackBuffer votes = collective.gather(0, agrees ? PackBuffer().put(true) : PackBuffer());
  return collective.broadcast(0, PackBuffer().put(!votes.empty())).take<bool>();
}

}  // namespace

std::vector<HardwareUse> describe_hardware() {
  std::vector<HardwareUse> uses;
  for (const Part& part : own_parts())
    uses.push_back({std::string(hardware_scheme) + part.type, is_confined_to(part)});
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
  for (const Part& part : own_parts())
    if (::strcasecmp(part.type.c_str(), std::string(type).c_str()) == 0 && is_confined_to(part))
      return colour_on_node(endpoint.identity, part.cpus.members().front());
  return std::nullopt;
}

HardwareSplit split_by_largest_part(Communicator& parent, int key) {
  BootstrapCollective collective = parent.next_bootstrap_collective();
  // A fixed list, since nodes may differ in the parts that they have.
  for (const char* name : {"Machine", "Package", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU"}) {
    const std::optional<Size> colour = hardware_colour(parent.endpoint, name);
    const CommunicatorRef made = split(parent, colour, key);
    if (anyone_agrees(collective, made && made->local_size() < parent.local_size()))
      return {made, std::string(hardware_scheme) + name};
  }
  return {};
}

}  // namespace weft
