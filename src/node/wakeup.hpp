// What a sleeping process waits on. Each transport adds its part before the sleep.
#pragma once

#include <vector>

#include "os/scheduler.hpp"

namespace weft {

struct Wakeup {
  std::vector<int> descriptors;  // readable when there is work
  os::Nanoseconds limit = 0;     // transports with timers lower it
};

}  // namespace weft
