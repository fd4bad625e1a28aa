// Decides which small messages are held back to share one system call, which costs as much as copying 50.
//
// A burst is a run of sends to one peer, close in time and with no poll between them. Its first message is
// written at once, so a lone message or a reply is never delayed; the rest wait for the next poll. If the
// program computes after a burst instead of polling, later bursts of that length are written at once.
#pragma once

#include <utility>

#include "os/scheduler.hpp"

namespace weft::tcp {

class Burst {
 public:
  // True if this send may be held. `polls` counts the transport's polls. A lone message reads no clock here.
  bool may_wait(std::uint64_t polls, const os::Scheduler& clock) {
    if (std::exchange(polls_, polls) != polls) return begin();
    const os::Nanoseconds now = clock.now();
    if (now - last_send_ > longest_gap) {
      end(now);
      return begin();
    }
    last_send_ = now;
    return ++length_ > immediate_;
  }

  void sent_at_once(const os::Scheduler& clock) { last_send_ = clock.now(); }

  // Called when the held messages are written.
  void flushed(const os::Scheduler& clock) {
    if (length_ > immediate_) end(clock.now());
  }

 private:
  static constexpr os::Nanoseconds longest_gap = 10 * os::microsecond;
  static constexpr os::Nanoseconds noticeable_delay = 100 * os::microsecond;
  static constexpr Size most_immediate = 16;

  bool begin() {
    length_ = 1;
    return false;
  }

  void end(os::Nanoseconds now) {
    // Bursts beyond most_immediate are not learnt, since their tail would be held anyway.
    const bool was_delayed = now - last_send_ > noticeable_delay && length_ <= most_immediate;
    if (length_ > immediate_) immediate_ = was_delayed ? length_ : 1;
    length_ = 0;
  }

  std::uint64_t polls_ = 0;
  os::Nanoseconds last_send_ = 0;
  Size length_ = 0;
  Size immediate_ = 1;  // how many messages of a burst are written at once
};

}  // namespace weft::tcp
