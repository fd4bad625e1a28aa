// Sockets between processes of one machine, and descriptors sent through them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "os/descriptor.hpp"

namespace weft::os {

std::pair<Descriptor, Descriptor> stream_pair();

// Datagram sockets with abstract names: they have no file, and vanish when their owner closes them.

// An empty descriptor if the name is taken.
Descriptor bind_local(std::string_view name);
// An empty descriptor if nobody has that name in this network namespace.
Descriptor connect_local(std::string_view name);
bool is_connected_to_local(int socket, std::string_view name);

// False if the send failed; errno then says why. It never raises SIGPIPE.
bool send_with_descriptor(int socket, std::string_view bytes, int enclosed = -1);

struct Received {
  std::string bytes;  // empty at the end of a stream
  Descriptor enclosed;
};

enum class Blocking { no, yes };

// At most 4 KiB at a time. Nothing if none has come and `blocking` is no.
std::optional<Received> receive_with_descriptor(int socket, Blocking blocking);

}  // namespace weft::os
