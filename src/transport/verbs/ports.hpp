// Finds this host's RDMA ports, and which of them can be used.
#pragma once

#include "base/settings.hpp"
#include "os/cpus.hpp"
#include "transport/verbs/address.hpp"
#include "transport/verbs/library.hpp"

namespace weft::verbs {

constexpr int bytes_of_mtu(ibv_mtu code) { return 128 << code; }

// Each port opens its own device context, so that its events and its failure do not affect other ports.
struct RdmaPort {
  Owned<ibv_context> context;
  std::uint8_t number = 0;
  ibv_device_attr device{};
  ibv_port_attr attributes{};
  PortAddress address;                  // its GIDs are in order of preference
  std::vector<std::string> interfaces;  // the adapter's network interfaces, such as ib0
  os::CpuSet near_cpus;                 // those of the adapter's NUMA node
  std::uint8_t traffic_class = 0;
  std::string unused_because;
  std::string spare_because;  // why it is not among the fastest ports
  bool is_left_out = false;   // by WEFT_DEVICES, or as one too many

  bool is_usable() const { return unused_because.empty(); }
  bool is_fastest() const { return is_usable() && spare_because.empty(); }
  void leave_out(std::string why) {
    unused_because = std::move(why);
    is_left_out = true;
  }
  // These query the adapter. A RoCE port that has been down may have its addresses at other indexes.
  bool is_active() const;
  std::uint8_t index_of(const Gid& gid) const;
};

// All ports, including unusable ones. Throws if libibverbs cannot be loaded, or if WEFT_DEVICES names a
// device or port that is not there.
std::vector<RdmaPort> find_ports(const Settings& settings);

// Why none of `ports` is used.
std::string explain_no_port(const std::vector<RdmaPort>& ports);

const char* name_of_state(ibv_port_state state);

}  // namespace weft::verbs
