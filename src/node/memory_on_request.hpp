#pragma once

#include "node/memory.hpp"

namespace weft {

// The scheduler of a simulation is also this. Node memory costs each rank a descriptor and a mapping, of
// which one process has too few, so a simulated rank gets it only for a window that cannot do without.
class MemoryOnRequest {
 public:
  virtual NodeMemory& node_memory() = 0;

 protected:
  ~MemoryOnRequest() = default;
};

}  // namespace weft
