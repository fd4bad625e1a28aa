// What a sleeping process waits on. Each transport adds its part before the sleep.
#pragma once

#include <algorithm>
#include <vector>

#include "os/scheduler.hpp"

namespace weft {

struct Wakeup {
  std::vector<int> descriptors;  // readable when there is work
  os::Nanoseconds limit = 0;     // the longest that the sleep may take
  bool is_for_progress_thread = false;

  void sleep_at_most(os::Nanoseconds time) { limit = std::min(limit, time); }
};

}  // namespace weft
