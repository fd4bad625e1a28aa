// TCP sockets. All are non-blocking, closed on exec, and send without Nagle's delay.
#pragma once

#include "base/settings.hpp"
#include "os/descriptor.hpp"
#include "os/ip_address.hpp"

namespace weft::os {

struct Listener {
  static constexpr std::size_t most_addresses = 32;

  std::vector<Descriptor> sockets;  // all on `port`
  std::uint16_t port = 0;
  std::vector<IpAddress> addresses;  // for other hosts to try, best first; this host uses the loopback
};

// Listens on the loopback and the interfaces of WEFT_IFACES, on a port of WEFT_PORTS, or throws.
Listener listen_for_peers(const Settings& settings);
Size count_allowed_ports(const Settings& settings);

// Empty, with errno set, if no connection is pending or no descriptor is left.
Descriptor accept_connection(int listening_socket);

// Empty, with errno set, if it failed at once. Otherwise the socket becomes writable when the attempt has
// ended, and connect_error() then gives 0 or the errno.
Descriptor start_connect(const SocketAddress& remote);
int connect_error(int socket);

// The kernel then breaks an idle connection whose other host has not answered for about `seconds`.
void keep_alive(int socket, int seconds);

// For options that only tune: a refusal is ignored.
void set_option(int socket, int level, int name, int value);

std::optional<SocketAddress> local_endpoint(int socket);
std::optional<SocketAddress> remote_endpoint(int socket);

}  // namespace weft::os
