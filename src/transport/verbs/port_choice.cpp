#include "transport/verbs/port_choice.hpp"

#include "node/topology.hpp"

namespace weft::verbs {
namespace {

using PortList = std::vector<RdmaPort*>;

bool is_infiniband(const RdmaPort& port) { return port.address.technology == Technology::infiniband; }

// Most InfiniBand fabrics keep the default subnet prefix, so the subnet manager's LID is compared too.
bool share_subnet(const RdmaPort& a, const RdmaPort& b) {
  const Gid &one = a.address.gids.front(), &other = b.address.gids.front();
  return one.value.shares_prefix(other.value, one.prefix) &&
         a.address.subnet_manager == b.address.subnet_manager;
}

// A fabric that has less than half the ports of another is taken to be for storage. Ethernet subnets are
// not compared, since a routed fabric may give each port its own.
PortList find_fastest(const PortList& usable) {
  const auto merit = [](const RdmaPort* port) {
    return std::pair(port->address.megabits, is_infiniband(*port));
  };
  const auto fabric_size = [&](const RdmaPort* port) {
    return std::ranges::count_if(usable, [&](const RdmaPort* other) {
      return merit(other) == merit(port) && (!is_infiniband(*port) || share_subnet(*port, *other));
    });
  };
  const RdmaPort* best =
      std::ranges::max(usable, {}, [&](auto* port) { return std::pair(merit(port), fabric_size(port)); });
  PortList fastest;
  for (RdmaPort* port : usable) {
    const char* why = port->address.megabits < best->address.megabits ? "it is slower than"
                      : merit(port) != merit(best)                    ? "it is not InfiniBand, unlike"
                      : 2 * fabric_size(port) < fabric_size(best)     ? "it is on a smaller fabric than"
                                                                      : nullptr;
    port->spare_because = why ? fmt::format("{} {}", why, best->address.name) : "";
    if (!why) fastest.push_back(port);
  }
  return fastest;
}

// The ports on a NUMA node of `cpus`; if there are none, those on their socket; or else all.
PortList find_nearest(const PortList& ports, const os::CpuSet& cpus) {
  for (const bool by_socket : {false, true}) {
    PortList near = ports;
    std::erase_if(near, [&](const RdmaPort* port) {
      os::CpuSet domain = port->near_cpus;
      if (by_socket && domain.count() > 0)
        domain = NodeTopology().domain_of(NodeTopology::Level::socket, domain.members().front());
      return (domain &= cpus).count() == 0;
    });
    if (!near.empty()) return near;
  }
  return ports;
}

bool is_interface_of(const RdmaPort& port, const os::Interface& interface) {
  if (std::ranges::count(port.address.gids, interface.address, &Gid::value) > 0) return true;
  if (port.interfaces.empty()) return is_infiniband(port) && interface.name.starts_with("ib");
  return std::ranges::count(port.interfaces, interface.name) > 0;
}

}  // namespace

void choose_ports(std::vector<RdmaPort>& ports, const RankOnNode& rank) {
  PortList usable;
  for (RdmaPort& port : ports)
    if (port.is_usable()) usable.push_back(&port);
  if (usable.empty()) return;
  const PortList fastest = find_fastest(usable);
  PortList own = find_nearest(fastest, rank.cpus);
  // With a rank for each port, one port a rank fills them all, with fewer queue pairs and registrations.
  if (rank.count >= std::ssize(fastest))
    own = {own[adapter_for_rank(rank.index, own.size(), fastest.size())]};
  for (RdmaPort* port : usable) port->address.is_spare = std::ranges::count(own, port) == 0;

  std::ranges::stable_sort(usable, {}, [](const RdmaPort* port) {
    return std::tuple(port->address.is_spare, !port->is_fastest(), -Size{port->address.megabits});
  });
  for (RdmaPort* port : std::span(usable).subspan(std::min(usable.size(), most_rails)))
    port->leave_out(fmt::format("{}{}Weft uses at most {} ports", port->spare_because,
                                port->is_fastest() ? "" : ", and ", most_rails));
}

Size count_busy_ports(const std::vector<RdmaPort>& ports) {
  return std::ranges::count_if(ports, [&](const RdmaPort& port) {
    const auto stands_in = [&](const RdmaPort& own) {
      return own.is_usable() && !own.address.is_spare && share_subnet(own, port);
    };
    return port.is_fastest() && (!port.address.is_spare || std::ranges::none_of(ports, stands_in));
  });
}

std::vector<os::Interface> order_for_control(std::vector<os::Interface> interfaces,
                                             const std::vector<RdmaPort>& ports) {
  std::erase_if(interfaces, [](const os::Interface& interface) { return interface.is_loopback; });
  std::stable_partition(interfaces.begin(), interfaces.end(), [&](const os::Interface& interface) {
    return std::ranges::none_of(
        ports, [&](const RdmaPort& port) { return port.is_fastest() && is_interface_of(port, interface); });
  });
  return interfaces;
}

}  // namespace weft::verbs
