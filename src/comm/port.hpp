// The ports of MPI_Open_port, MPI_Comm_accept and MPI_Comm_connect.
//
// A port is a listening TCP socket. Its name holds the addresses and a random key, so only a process that has
// been given the name can connect.
#pragma once

#include <list>
#include <string>
#include <string_view>

#include "comm/port_connection.hpp"
#include "os/socket.hpp"

namespace weft {

class ListeningPort : public Counted {
 public:
  explicit ListeningPort(Endpoint& endpoint);

  const std::string& name() const { return name_; }

  // Waits for a client that has the key and has not timed out. Returns nothing once `should_stop` holds.
  std::optional<PortConnection> accept(FunctionRef<bool()> should_stop);

 private:
  void watch(int descriptor, int operation);
  void accept_connections();
  std::optional<PortConnection> find_verified_client();

  Endpoint& endpoint_;
  const os::Listener listener_;
  const std::string key_;
  const std::string name_;
  const os::Descriptor events_;           // an epoll set of `listener_` and `unverified_`
  std::list<PortConnection> unverified_;  // clients that have not sent the key yet
};

// Waits until the server accepts. Throws ErrorClass::port if that takes more than `seconds`.
PortConnection connect_to_port(Endpoint& endpoint, std::string_view name, double seconds);
// True if `name` is from MPI_Open_port, and no TCP connection to it can be made. Uses up no MPI_Comm_accept.
bool is_port_closed(Endpoint& endpoint, std::string_view name);

}  // namespace weft
