// How a wait passes its time: it spins briefly, then yields, then sleeps.
#pragma once

#include "os/core_turns.hpp"
#include "os/cpus.hpp"
#include "os/scheduler.hpp"

namespace weft {

class SpinPolicy {
 public:
  enum class Step { spin, yield, sleep };

  explicit SpinPolicy(const os::CpuShare& share)
      : share_(share), oversubscribed_(share.is_oversubscribed()) {}

  bool is_oversubscribed() const { return oversubscribed_; }
  const os::CpuShare& share() const { return share_; }

  void share_turns(os::CoreTurns& turns) { turns_ = &turns; }
  // The program may have more threads than the rank has cores.
  void expect_threads() { has_threads_ = true; }

  // Polls to make before the clock is first read. A contended core needs some too: only a yield can show
  // that it is free again, and short waits never come to one.
  int quick_spins() const { return oversubscribed_ ? 0 : contended_ ? 128 : 400; }

  // A program that computes between its tests should seldom pay for a system call.
  int tests_between_yields(bool other_threads_wait) const {
    return oversubscribed_ || other_threads_wait ? 2 : 256;
  }

  Step step_at(os::Nanoseconds now, os::Nanoseconds idle_since, bool other_threads_wait) const;

  // Before a yield or a sleep.
  void end_turn(const os::Scheduler& clock) const {
    if (takes_turns()) turns_->note_end(clock.now());
  }
  // How long a yield took tells who else wants the core, whatever the launcher believed.
  void note_yield(os::Nanoseconds start, os::Nanoseconds end);

 private:
  bool takes_turns() const { return turns_ && (oversubscribed_ || has_threads_); }
  os::Nanoseconds spin_time(os::Nanoseconds idle_since, bool other_threads_wait) const;

  os::CpuShare share_;
  bool oversubscribed_;
  bool has_threads_ = false;
  bool contended_ = false;
  os::CoreTurns* turns_ = nullptr;
  int long_yields_ = 0;
  os::Nanoseconds no_yields_until_ = 0;
};

}  // namespace weft
