// The transport that works wherever there is an IP network.
#pragma once

#include "transport/context.hpp"

namespace weft {

// Starts to listen. Peers are admitted from the first poll() at which this job's secret is known.
std::unique_ptr<Transport> open_tcp(TransportContext& context);

}  // namespace weft
