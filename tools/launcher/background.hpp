// The processes that a node's ranks leave running when they exit, such as a compressor behind a pipe.
//
// They may hold the job's output, so the agent waits for them. But a monitor or a daemon never exits, so
// the wait ends after a period in which they have done next to no work.
#pragma once

#include <string>

#include "base/types.hpp"
#include "launcher/poller.hpp"

namespace weft::launcher {

class BackgroundProcesses {
 public:
  // Starts the first period.
  explicit BackgroundProcesses(Nanoseconds period);

  Nanoseconds end_of_period() const { return end_of_period_; }
  // Call at the end of a period. Starts the next one, and tells whether the processes worked during the last.
  bool have_worked();
  // True if each is asleep outside the agent's session, and none is a script that waits for a command.
  static bool are_daemons();
  // As in "gzip (pid 4711) and 2 more".
  static std::string names();

 private:
  Nanoseconds period_, end_of_period_ = never;
  Nanoseconds cpu_time_ = 0;
  Size bytes_written_ = 0;
};

}  // namespace weft::launcher
