// When a rank last gave way on each core. It lies in the node's shared memory, and is all zeros at first.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>

#include "os/scheduler.hpp"

namespace weft::os {

class CoreTurns {
 public:
  // Both are for the calling thread's core.
  void note_end(Nanoseconds now) { here().store(now, std::memory_order_relaxed); }
  Nanoseconds last_end() { return here().load(std::memory_order_relaxed); }

 private:
  struct alignas(2 * cache_line) Core {
    std::atomic<Nanoseconds> last_end;
  };

  std::atomic<Nanoseconds>& here() {
    return cores_[static_cast<unsigned>(::sched_getcpu()) % cores_.size()].last_end;
  }

  std::array<Core, 256> cores_;
};

}  // namespace weft::os
