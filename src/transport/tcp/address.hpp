// The address that a process publishes for TCP. It holds IP addresses and no name is ever resolved, so a host
// whose name maps to 127.0.1.1, or to nothing, is reached like any other.
#pragma once

#include "os/interfaces.hpp"

namespace weft::tcp {

struct TcpAddress {
  std::uint16_t port = 0;
  std::string stack;  // equal for processes that share a loopback interface
  std::string host;   // only for error messages
  std::vector<os::IpAddress> addresses;

  std::string encode() const;
  static std::optional<TcpAddress> decode(std::string_view text);
};

// This process's TcpAddress::stack: a hash of the host's boot id and the network namespace.
std::string network_stack();

// The IP addresses and port at which to try `remote`, best first.
std::vector<os::SocketAddress> paths_between(const TcpAddress& own, std::span<const os::Interface> interfaces,
                                             const TcpAddress& remote);

}  // namespace weft::tcp
