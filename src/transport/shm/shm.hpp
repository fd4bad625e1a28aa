// The shared-memory transport, between the ranks of one node. docs/internals/node.md explains its design.
#pragma once

#include <memory>

#include "base/settings.hpp"
#include "node/memory.hpp"
#include "transport/transport.hpp"

namespace weft {

// Maps the node's memory, with an area for this transport. No rank waits for another.
std::unique_ptr<NodeMemory> open_node_memory(const Identity& identity, const NodePolicy& policy,
                                             const os::Scheduler& clock, os::Descriptor file);

std::unique_ptr<Transport> open_shm(NodeMemory& memory, const Settings& settings);

}  // namespace weft
