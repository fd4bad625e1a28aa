// What a sleeping process waits on. Each transport adds its part before the sleep.
#pragma once

#include <algorithm>
#include <vector>

#include "os/scheduler.hpp"

namespace weft {

// What a rank's program does, as its node's other ranks see it. It is `testing` after a test that failed.
enum class Activity : std::uint8_t { computing, testing, waiting };

struct Wakeup {
  std::vector<int> descriptors;  // readable when there is work
  os::Nanoseconds limit = 0;     // the longest that the sleep may take
  bool is_for_progress_thread = false;

  void sleep_at_most(os::Nanoseconds time) { limit = std::min(limit, time); }
};

}  // namespace weft
