// Decides what a wait does between polls: it spins briefly, then yields the core, then sleeps.
#pragma once

#include "node/yield_times.hpp"
#include "os/cpus.hpp"
#include "os/scheduler.hpp"

namespace weft {

class SpinPolicy {
 public:
  enum class Action { spin, yield, sleep };

  explicit SpinPolicy(const os::CpuShare& share)
      : share_(share), oversubscribed_(share.is_oversubscribed()) {}

  bool is_oversubscribed() const { return oversubscribed_; }
  const os::CpuShare& share() const { return share_; }

  void share_yield_times(YieldTimes& times) { yield_times_ = &times; }
  // For MPI_THREAD_MULTIPLE: the program may have more threads than the rank has cores.
  void expect_threads() { has_threads_ = true; }
  // True if the program's threads seem to run at the same time.
  bool has_core_for_thread() const { return has_threads_ && !oversubscribed_ && !is_contended(); }

  // How many polls a wait makes before it first reads the clock. A contended core gets some too: only a yield
  // can show that it is free again, and short waits never yield.
  int quick_spins() const { return oversubscribed_ ? 0 : is_contended() ? 128 : 400; }

  // A program that computes between its tests should seldom pay for a system call.
  int tests_between_yields(bool other_threads_wait) const {
    return oversubscribed_ || other_threads_wait ? 2 : 256;
  }

  Action next_action(os::Nanoseconds now, os::Nanoseconds idle_since, bool other_threads_wait) const;

  // Called before a yield or a sleep: tells the other ranks on this core that it was given up freely.
  void note_giving_way(const os::Scheduler& clock) const {
    if (uses_yield_times()) yield_times_->note_yield(clock.now());
  }
  // Learns from the length of a yield whether others use the core, whatever the launcher assumed.
  void note_yield(os::Nanoseconds start, os::Nanoseconds end);
  // A wait that outlasts the expected time sleeps early again, also if messages keep arriving.
  void note_length_of_wait(os::Nanoseconds so_far) {
    if (so_far >= time_awake_) time_awake_ = least_time_awake;
  }
  // `idle` is the time for which nothing had happened when the wait ended.
  void note_end_of_wait(os::Nanoseconds idle);

 private:
  static constexpr os::Nanoseconds least_time_awake = 4 * os::millisecond;

  bool is_contended() const { return slow_yields_ > 0; }
  bool uses_yield_times() const { return yield_times_ && (oversubscribed_ || has_threads_); }
  os::Nanoseconds spin_time(os::Nanoseconds idle_since, bool other_threads_wait) const;

  os::CpuShare share_;
  bool oversubscribed_;
  bool has_threads_ = false;
  YieldTimes* yield_times_ = nullptr;
  int slow_yields_ = 0, long_yields_ = 0;
  os::Nanoseconds no_yields_until_ = 0;
  os::Nanoseconds time_awake_ = least_time_awake;  // a wait sleeps once it has been idle for this long
};

}  // namespace weft
