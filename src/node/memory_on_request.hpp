// How a simulated rank gets node memory: the simulator's scheduler implements this interface. Node memory
// costs each rank a descriptor and a mapping, and one process has too few of those for thousands of ranks. So
// a simulated rank gets it only when it calls MPI_Win_allocate_shared.
#pragma once

#include "node/memory.hpp"

namespace weft {

class MemoryOnRequest {
 public:
  virtual NodeMemory& node_memory() = 0;

 protected:
  ~MemoryOnRequest() = default;
};

}  // namespace weft
