// The transport between the ranks of one node.
#pragma once

#include <memory>

#include "base/settings.hpp"
#include "node/memory.hpp"

namespace weft {

// Maps the node's memory, with room for the transport at its front. No rank waits for another.
std::unique_ptr<NodeMemory> open_node_memory(const Identity& identity, os::Descriptor file);

// With several ranks on each core, the two ends of a link seldom run at once.
std::unique_ptr<Transport> open_shm(NodeMemory& memory, const Settings& settings, const os::Scheduler& clock,
                                    int ranks_per_core);

}  // namespace weft
