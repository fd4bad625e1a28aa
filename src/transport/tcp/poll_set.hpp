// The descriptors and the deadline of the connection thread's next ppoll, and that thread's clock.
#pragma once

#include <poll.h>

#include <vector>

#include "os/scheduler.hpp"

namespace weft::tcp {

class PollSet {
 public:
  void add(int descriptor, short events) { wanted_.push_back({descriptor, events, 0}); }
  void wake_by(os::Nanoseconds time);

  // Sleeps until a descriptor added since the last wait() is ready, or the earliest wake_by() time.
  void wait();
  bool is_ready(int descriptor) const;

  // Leaves out the time for which this process was stopped, so that no peer times out because of it.
  os::Nanoseconds now() const { return now_; }

 private:
  static constexpr os::Nanoseconds longest_sleep = 60 * os::second;

  std::vector<pollfd> wanted_;
  std::vector<int> ready_;  // sorted
  os::Nanoseconds limit_ = longest_sleep;
  os::Nanoseconds now_ = 0;
  os::SystemScheduler clock_;
  os::Nanoseconds last_reading_ = clock_.now();
};

}  // namespace weft::tcp
