// Describes this host's RDMA ports for `weft info` and `weft doctor`.
#include <endian.h>

#include <array>

#include "transport/verbs/budget.hpp"
#include "transport/verbs/ports.hpp"
#include "transport/verbs/verbs.hpp"

namespace weft {
namespace {

// active_width and active_speed each have one bit set, whose position indexes these lists.
double gigabits_of(const ibv_port_attr& port) {
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr std::array speeds{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0};
  for (std::size_t width = 0; width < lanes.size(); ++width)
    for (std::size_t speed = 0; speed < speeds.size(); ++speed)
      if (port.active_width == 1 << width && port.active_speed == 1 << speed)
        return lanes[width] * speeds[speed];
  return 0;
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
  info.gigabits = gigabits_of(port.attributes);
  if (port.address.lid != 0)
    info.addresses.push_back(
        fmt::format("LID {} (subnet manager {})", port.address.lid, port.attributes.sm_lid));
  for (const verbs::Gid& gid : port.address.gids)
    info.addresses.push_back(fmt::format("{} (GID {}, {})", gid.value.text(), gid.index,
                                         gid_kinds[static_cast<std::size_t>(gid.kind)]));
  info.unused_because = port.unused_because;
  info.is_left_out = port.is_left_out;
  return info;
}

}  // namespace

VerbsInfo describe_verbs(const Settings& settings) {
  VerbsInfo info;
  info.locked_memory = verbs::raise_locked_memory_limit().value_or(-1);
  try {
    const std::vector<verbs::RdmaPort> ports = verbs::find_ports(settings);
    info.why_none = verbs::explain_no_port(ports);
    for (const verbs::RdmaPort& port : ports) {
      info.ports.push_back(describe_port(port));
      if (port.unused_because.empty()) info.why_none.clear();
    }
  } catch (const Error& error) {
    info.why_none = error.message();
    info.is_refused = !settings.devices.empty();
  }
  return info;
}

}  // namespace weft
