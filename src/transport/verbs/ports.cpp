#include "transport/verbs/ports.hpp"

#include <endian.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/interfaces.hpp"

namespace weft::verbs {
namespace {

constexpr std::size_t most_gids = 6;
// Subnet managers fill the P_Key table from its start, and each entry costs a read of sysfs.
constexpr int most_partition_keys = 32;

int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr& attributes) {
  // The exported function fills in the older part of the structure, which holds all that is needed.
  return ibv().query_port(context, number, reinterpret_cast<_compat_ibv_port_attr*>(&attributes));
}

Technology technology_of(const RdmaPort& port) {
  if (port.context->device->transport_type == IBV_TRANSPORT_IWARP) return Technology::iwarp;
  return port.attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? Technology::roce : Technology::infiniband;
}

// active_width and active_speed each have one bit set, whose position indexes these lists.
std::uint32_t megabits_of(const ibv_port_attr& port) {
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr std::array speeds{2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
  for (std::size_t width = 0; width < lanes.size(); ++width)
    for (std::size_t speed = 0; speed < speeds.size(); ++speed)
      if (port.active_width == 1 << width && port.active_speed == 1 << speed)
        return lanes[width] * speeds[speed];
  return 0;
}

std::vector<std::uint16_t> read_partition_keys(const RdmaPort& port) {
  std::vector<std::uint16_t> keys;
  for (int index = 0; index < std::min<int>(port.attributes.pkey_tbl_len, most_partition_keys); ++index) {
    __be16 key = 0;
    keys.push_back(ibv().query_pkey(port.context.get(), port.number, index, &key) == 0 ? be16toh(key) : 0);
  }
  while (!keys.empty() && keys.back() == 0) keys.pop_back();
  return keys;
}

// NVIDIA's driver shows the traffic class that the site has made lossless as "Global tclass=106".
std::uint8_t read_traffic_class(const std::string& path) {
  const std::string text = os::read_file(path).value_or("");
  constexpr std::string_view label = "Global tclass=";
  for (const std::string_view line : split(text, '\n'))
    if (line.starts_with(label))
      return static_cast<std::uint8_t>(parse_integer(line.substr(label.size())).value_or(0));
  return 0;
}

void read_sysfs(RdmaPort& port, const std::string& folder, const Settings& settings) {
  port.interfaces = os::list_folder(folder + "/device/net");
  port.near_cpus = os::CpuSet::parse(os::read_file(folder + "/device/local_cpulist").value_or(""));
  port.traffic_class = settings.verbs_traffic_class >= 0
                           ? static_cast<std::uint8_t>(settings.verbs_traffic_class)
                           : read_traffic_class(fmt::format("{}/tc/{}/traffic_class", folder, port.number));
}

std::vector<ibv_gid_entry> read_gid_table(const RdmaPort& port) {
  std::vector<ibv_gid_entry> table(std::max(port.attributes.gid_tbl_len, 1) * port.device.phys_port_cnt);
  const ssize_t count =
      ibv().query_gid_table(port.context.get(), table.data(), table.size(), 0, sizeof(ibv_gid_entry));
  table.resize(std::max<ssize_t>(count, 0));
  std::erase_if(table, [&](auto& entry) { return entry.port_num != port.number || entry.gid_index > 255; });
  return table;
}

Gid gid_of(const ibv_gid_entry& entry, const std::vector<os::Interface>& interfaces) {
  Gid gid;
  std::memcpy(gid.value.octets.data(), entry.gid.raw, sizeof entry.gid.raw);
  gid.index = static_cast<std::uint8_t>(entry.gid_index);
  if (entry.gid_type == IBV_GID_TYPE_IB) return gid;
  gid.kind = entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? Gid::Kind::roce_v1 : Gid::Kind::roce_v2;
  if (gid.value.is_v4()) gid.prefix = 128;
  for (const os::Interface& interface : interfaces)
    if (interface.address == gid.value) gid.prefix = static_cast<std::uint8_t>(interface.prefix);
  return gid;
}

// An iWARP port is reached at the IP addresses of its network interface, which the GID names since Linux 6.6.
void add_interface_addresses(const RdmaPort& port, const ibv_gid_entry& entry,
                             const std::vector<os::Interface>& interfaces, std::vector<Gid>& gids) {
  for (const os::Interface& interface : interfaces) {
    const bool is_ours = entry.ndev_ifindex != 0
                             ? if_nametoindex(interface.name.c_str()) == entry.ndev_ifindex
                             : std::ranges::count(port.interfaces, interface.name) > 0;
    if (is_ours && interface.address.is_v4())
      gids.push_back({interface.address, Gid::Kind::iwarp, 0, static_cast<std::uint8_t>(interface.prefix)});
  }
}

std::vector<Gid> choose_gids(const RdmaPort& port, Size wanted_index) {
  const Technology technology = port.address.technology;
  const auto interfaces =
      technology == Technology::infiniband ? std::vector<os::Interface>() : os::list_interfaces();
  std::vector<Gid> gids;
  for (const ibv_gid_entry& entry : read_gid_table(port)) {
    if (technology == Technology::iwarp)
      add_interface_addresses(port, entry, interfaces, gids);
    else if (wanted_index < 0 || entry.gid_index == wanted_index)
      gids.push_back(gid_of(entry, interfaces));
  }
  // The table also lists the addresses of other network namespaces, which this process cannot send from.
  const auto is_foreign = [&](const Gid& gid) {
    return !gid.is_link_local() && std::ranges::count(interfaces, gid.value, &os::Interface::address) == 0;
  };
  if (std::ranges::any_of(gids, [&](const Gid& gid) { return !gid.is_link_local() && !is_foreign(gid); }))
    std::erase_if(gids, is_foreign);
  std::ranges::stable_sort(gids, {}, [](const Gid& gid) { return -affinity(gid, gid); });
  gids.resize(std::min(gids.size(), technology == Technology::roce ? most_gids : 1));
  return gids;
}

std::string why_unusable(const RdmaPort& port, Size gid_index) {
  const ibv_port_state state = port.attributes.state;
  if (state == IBV_PORT_INIT) return "it waits for a subnet manager (is opensm running?)";
  if (state != IBV_PORT_ACTIVE) return fmt::format("it is {}", name_of_state(state));
  const ibv_transport_type transport = port.context->device->transport_type;
  if ((transport != IBV_TRANSPORT_IB && transport != IBV_TRANSPORT_IWARP) || port.device.max_qp_rd_atom < 1)
    return "it has no reliable connections with RDMA reads";
  if (!port.address.gids.empty()) return "";
  return gid_index < 0 ? "it has no address"
                       : fmt::format("it has no GID at WEFT_VERBS_GID_INDEX={}", gid_index);
}

RdmaPort open_port(ibv_device& device, std::uint8_t number, const Settings& settings) {
  RdmaPort port;
  port.number = number;
  port.address.name = fmt::format("{}:{}", device.name, number);
  try {
    port.context = own(ibv().open_device(&device), "ibv_open_device");
    require(ibv().query_device(port.context.get(), &port.device), "ibv_query_device");
    require(query_port(port.context.get(), number, port.attributes), "ibv_query_port");
    port.address.technology = technology_of(port);
    port.address.needs_global_route = port.attributes.flags & IBV_QPF_GRH_REQUIRED;
    port.address.lid = port.attributes.lid;
    port.address.megabits = megabits_of(port.attributes);
    if (port.address.technology == Technology::infiniband) {
      port.address.subnet_manager = port.attributes.sm_lid;
      port.address.partition_keys = read_partition_keys(port);
    }
    read_sysfs(port, device.ibdev_path, settings);
    port.address.mtu = static_cast<std::uint16_t>(bytes_of_mtu(port.attributes.active_mtu));
    port.address.gids = choose_gids(port, settings.verbs_gid_index);
    port.unused_because = why_unusable(port, settings.verbs_gid_index);
  } catch (const Error& error) {
    port.unused_because = error.message();
  }
  return port;
}

bool names_port(const std::string& item, const RdmaPort& port) {
  return port.address.name == item || port.address.name.starts_with(item + ":");
}

void keep_named_ports(std::vector<RdmaPort>& ports, const std::vector<std::string>& items) {
  std::string all;
  for (const RdmaPort& port : ports) all += (all.empty() ? "" : ", ") + port.address.name;
  for (const std::string& item : items)
    if (std::none_of(ports.begin(), ports.end(), [&](auto& port) { return names_port(item, port); }))
      fail(ErrorClass::other, "WEFT_DEVICES names {}, but this host has {}", item,
           all.empty() ? "no RDMA device" : "only " + all);
  for (RdmaPort& port : ports)
    if (std::none_of(items.begin(), items.end(), [&](auto& item) { return names_port(item, port); }))
      port.leave_out("WEFT_DEVICES leaves it out");
}

}  // namespace

bool RdmaPort::is_active() const {
  ibv_port_attr now{};
  return query_port(context.get(), number, now) == 0 && now.state == IBV_PORT_ACTIVE;
}

std::uint8_t RdmaPort::index_of(const Gid& gid) const {
  if (address.technology != Technology::roce) return gid.index;
  std::optional<std::uint8_t> index;
  for (const ibv_gid_entry& entry : read_gid_table(*this))
    if (const Gid now = gid_of(entry, {});
        now.value == gid.value && now.kind == gid.kind && index != gid.index)
      index = now.index;
  return index.value_or(gid.index);
}

std::vector<RdmaPort> find_ports(const Settings& settings) {
  // Before Linux 5.12, a fork takes registered pages away from the adapter unless this comes first.
  if (!ibv().is_fork_initialized || ibv().is_fork_initialized() == IBV_FORK_DISABLED) ibv().fork_init();

  int count = 0;
  const Owned<ibv_device*> devices(ibv().get_device_list(&count));
  std::vector<RdmaPort> ports;
  for (int i = 0; devices && i < count; ++i) {
    ibv_device& device = *devices.get()[i];
    ports.push_back(open_port(device, 1, settings));
    for (int number = 2; number <= ports.back().device.phys_port_cnt; ++number)
      ports.push_back(open_port(device, static_cast<std::uint8_t>(number), settings));
  }
  std::sort(ports.begin(), ports.end(), [](auto& a, auto& b) { return a.address.name < b.address.name; });
  if (!settings.devices.empty()) keep_named_ports(ports, settings.devices);
  return ports;
}

std::string explain_no_port(const std::vector<RdmaPort>& ports) {
  if (ports.empty()) return "this host has no RDMA device";
  std::string text = "no RDMA port can be used";
  for (const RdmaPort& port : ports) text += fmt::format("; {}: {}", port.address.name, port.unused_because);
  return text;
}

const char* name_of_state(ibv_port_state state) {
  constexpr std::array names{"unknown", "down", "initializing", "armed", "active", "deferred"};
  return names[static_cast<std::size_t>(state) < names.size() ? state : 0];
}

}  // namespace weft::verbs
