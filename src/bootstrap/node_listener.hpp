// The local socket through which a rank reaches the process that holds its node's shared memory.
//
// The listener is a datagram socket with an abstract name, so it is found through any wrapper script. A rank
// sends it one datagram with the secret and one end of a new socket pair, which is then the connection. A
// process without the secret therefore cannot hold a connection open.
#pragma once

#include "bootstrap/pmi_wire.hpp"
#include "os/local_socket.hpp"

namespace weft {

class NodeListener {
 public:
  struct Connection {
    pmi::Line request;
    os::Descriptor socket;
  };

  // With an empty `secret`, any process of the same user is accepted.
  explicit NodeListener(std::string secret);

  const std::string& name() const { return name_; }
  int descriptor() const { return socket_.get(); }
  // Reads one datagram. Nothing if there was none, or its sender is refused.
  std::optional<Connection> accept(os::Blocking blocking);

 private:
  std::string secret_;
  std::string name_;
  os::Descriptor socket_;
};

// `listener` is a socket connected to a NodeListener, and `fields` are PMI's NAME=value pairs.
os::Descriptor connect_to_listener(int listener, std::string_view secret, std::string_view fields);

}  // namespace weft
