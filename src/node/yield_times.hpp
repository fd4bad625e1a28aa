// When a rank last gave up each core, by a yield or a sleep. It is in shared memory, and starts as zeros.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>

#include "os/scheduler.hpp"

namespace weft {

class YieldTimes {
 public:
  // Both are for the calling thread's core.
  void note_yield(os::Nanoseconds now) { here().store(now, std::memory_order_relaxed); }
  os::Nanoseconds last_yield() { return here().load(std::memory_order_relaxed); }

 private:
  struct alignas(interference_size) Core {
    std::atomic<os::Nanoseconds> last_yield;
  };

  std::atomic<os::Nanoseconds>& here() {
    return cores_[static_cast<unsigned>(::sched_getcpu()) % cores_.size()].last_yield;
  }

  std::array<Core, 256> cores_;
};

}  // namespace weft
