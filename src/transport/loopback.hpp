// The transport that carries a process's messages to itself.
#pragma once

#include <memory>

#include "transport/transport.hpp"

namespace weft {

std::unique_ptr<Transport> open_loopback(ProcessId self);

}  // namespace weft
