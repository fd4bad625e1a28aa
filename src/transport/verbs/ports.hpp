// Finds this host's RDMA ports, and decides which of them to use.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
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
  PortAddress address;  // its GIDs are in order of preference
  std::string unused_because;
  bool is_left_out = false;  // by WEFT_DEVICES, or as one too many

  // Queries the adapter for the current state.
  bool is_active() const;
};

// All ports, including unusable ones. Throws if libibverbs cannot be loaded, or if WEFT_DEVICES names a
// device or port that is not there.
std::vector<RdmaPort> find_ports(const Settings& settings);

// Why none of `ports` is used.
std::string explain_no_port(const std::vector<RdmaPort>& ports);

const char* name_of_state(ibv_port_state state);

}  // namespace weft::verbs
