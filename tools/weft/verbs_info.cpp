#include "weft/verbs_info.hpp"

#include <endian.h>

#include <array>

#include "transport/registration/unmap_watch.hpp"
#include "transport/verbs/budget.hpp"
#include "transport/verbs/port_choice.hpp"

namespace weft {
namespace {

std::string name_control_network(const Settings& settings, const std::vector<verbs::RdmaPort>& ports) {
  std::vector<os::Interface> interfaces = os::list_interfaces(settings.ifaces);
  if (settings.ifaces.empty()) interfaces = verbs::order_for_control(std::move(interfaces), ports);
  return interfaces.empty() ? "lo" : interfaces.front().name;
}

VerbsPortInfo describe_port(const verbs::RdmaPort& port) {
  constexpr std::array technologies{"InfiniBand", "RoCE", "iWARP"};
  constexpr std::array gid_kinds{"InfiniBand", "RoCE v1", "RoCE v2", "iWARP"};
  VerbsPortInfo info;
  info.name = port.address.name;
  info.kind = technologies[static_cast<std::size_t>(port.address.technology)];
  info.state = verbs::name_of_state(port.attributes.state);
  info.firmware = port.device.fw_ver;
  const std::uint64_t guid = be64toh(port.device.node_guid);
  info.guid = fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", guid >> 48, guid >> 32 & 0xffff, guid >> 16 & 0xffff,
                          guid & 0xffff);
  info.vendor = port.device.vendor_id;
  info.part = port.device.vendor_part_id;
  info.mtu = port.address.mtu;
  info.max_mtu = verbs::bytes_of_mtu(port.attributes.max_mtu);
  info.gigabits = port.address.megabits / 1000.0;
  if (port.address.lid != 0)
    info.addresses.push_back(
        fmt::format("LID {} (subnet manager {})", port.address.lid, port.attributes.sm_lid));
  for (const verbs::Gid& gid : port.address.gids)
    info.addresses.push_back(fmt::format("{} (GID {}, {})", gid.value.text(), gid.index,
                                         gid_kinds[static_cast<std::size_t>(gid.kind)]));
  info.unused_because = port.unused_because;
  info.near_cpus = port.near_cpus.list();
  if (port.is_usable()) info.spare_because = port.spare_because;
  info.is_left_out = port.is_left_out;
  return info;
}

}  // namespace

VerbsInfo describe_verbs(const Settings& settings) {
  VerbsInfo info;
  info.locked_memory = verbs::raise_locked_memory_limit().value_or(-1);
  try {
    std::vector<verbs::RdmaPort> ports = verbs::find_ports(settings);
    verbs::choose_ports(ports, {});
    info.why_none = verbs::explain_no_port(ports);
    for (const verbs::RdmaPort& port : ports) {
      info.ports.push_back(describe_port(port));
      if (port.is_usable()) info.why_none.clear();
    }
    if (!info.why_none.empty()) return info;
    info.cache_off_because =
        settings.verbs_cache == 0 ? "WEFT_VERBS_CACHE is 0" : UnmapWatch::why_unavailable();
    info.control_network = name_control_network(settings, ports);
  } catch (const Error& error) {
    info.why_none = error.message();
    info.is_refused = !settings.devices.empty();
  }
  return info;
}

}  // namespace weft
