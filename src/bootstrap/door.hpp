// How a process finds the owner of its node's shared memory, whatever wrappers lie between them.
//
// The owner keeps a door: a datagram socket with an abstract name. A rank knocks with one datagram that
// holds the job's secret and one end of a new socket pair, and the two talk over that pair. There are no
// connections to the door, so a stray or silent process can hold nothing open.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bootstrap/pmi_wire.hpp"
#include "os/descriptor.hpp"
#include "os/local_socket.hpp"

namespace weft {

class Door {
 public:
  struct Visitor {
    pmi::Line knock;
    os::Descriptor socket;
  };

  // With an empty `secret`, any process of the same user is admitted.
  explicit Door(std::string secret);

  const std::string& name() const { return name_; }
  int descriptor() const { return socket_.get(); }
  // Reads one knock. Nothing if there was none, or it came without the secret.
  std::optional<Visitor> admit(os::Wait wait);

 private:
  std::string secret_;
  std::string name_;
  os::Descriptor socket_;
};

// `door` is connected to one, and `fields` are PMI words. Gives the socket that the answer comes on.
os::Descriptor knock(int door, std::string_view secret, std::string_view fields);

}  // namespace weft
