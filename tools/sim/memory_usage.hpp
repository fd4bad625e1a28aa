// Counts the memory that the library holds for each rank. The simulator's library has a private operator new,
// so the program's own allocations are not counted.
#pragma once

#include <utility>

#include "base/types.hpp"

namespace weft::sim {

struct MemoryUsage {
  Size held = 0;
  Size peak = 0;
};

// Within this scope, operator new charges `usage`, or nothing if that is null.
class ChargeScope : NonMovable {
 public:
  explicit ChargeScope(MemoryUsage* usage);
  ~ChargeScope();

 private:
  MemoryUsage* const before_;
};

}  // namespace weft::sim
