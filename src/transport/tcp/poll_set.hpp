// The descriptors and the deadline of the connection thread's next ppoll, and that thread's clock.
#pragma once

#include <poll.h>

#include <algorithm>
#include <vector>

#include "os/scheduler.hpp"

namespace weft::tcp {

class PollSet {
 public:
  void add(int descriptor, short events) { wanted_.push_back({descriptor, events, 0}); }
  void wake_by(os::Nanoseconds time) { limit_ = std::clamp<os::Nanoseconds>(time - now_, 0, limit_); }

  // Sleeps until a descriptor added since the last wait() is ready, or the earliest wake_by() time.
  void wait() {
    constexpr os::Nanoseconds usual_lateness = 500 * os::millisecond;
    const timespec timeout{limit_ / os::second, limit_ % os::second};
    ::ppoll(wanted_.data(), wanted_.size(), &timeout, nullptr);

    const os::Nanoseconds reading = clock_.now();
    now_ += std::min(reading - last_reading_, limit_ + usual_lateness);
    last_reading_ = reading;
    limit_ = longest_sleep;

    ready_.clear();
    for (const pollfd& entry : wanted_)
      if (entry.revents != 0) ready_.push_back(entry.fd);
    std::sort(ready_.begin(), ready_.end());
    wanted_.clear();
  }

  bool is_ready(int descriptor) const { return std::binary_search(ready_.begin(), ready_.end(), descriptor); }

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
