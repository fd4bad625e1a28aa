// This host's network addresses, and which of another host's are worth trying.
#pragma once

#include <span>
#include <vector>

#include "os/ip_address.hpp"

namespace weft::os {

// One address of an interface that is up.
struct Interface {
  std::string name;
  IpAddress address;
  int prefix = 0;
  bool is_loopback = false;
};

// The interfaces that `wanted` (the items of WEFT_IFACES) selects, in its order, or else all, the fastest
// first. IPv6 link-local addresses are left out. Throws if an item is malformed or nothing is selected.
std::vector<Interface> list_interfaces(std::span<const std::string> wanted = {});

// The addresses of another host in the order to try them: those on a subnet of `own` first, and none that
// this host has too, as with a container bridge.
std::vector<IpAddress> addresses_to_try(std::span<const IpAddress> remote, std::span<const Interface> own);

}  // namespace weft::os
