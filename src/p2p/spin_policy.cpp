#include "p2p/spin_policy.hpp"

#include <algorithm>

namespace weft {
namespace {

constexpr os::Nanoseconds lone_spin = 20 * os::microsecond;
constexpr os::Nanoseconds shared_spin = 1500;  // a round trip between two cores, with time to spare
constexpr os::Nanoseconds thread_spin_spread = 8 * os::microsecond;

// Waking costs tens of microseconds, which is lost in a wait of this length.
constexpr os::Nanoseconds sleep_after = 4 * os::millisecond;

constexpr os::Nanoseconds lone_yield = 2 * os::microsecond;
constexpr os::Nanoseconds long_yield = 600 * os::microsecond;
constexpr os::Nanoseconds longest_without_yields = 250 * os::millisecond;

}  // namespace

SpinPolicy::Step SpinPolicy::step_at(os::Nanoseconds now, os::Nanoseconds idle_since,
                                     bool other_threads_wait) const {
  const os::Nanoseconds idle = now - idle_since;
  if (idle < spin_time(idle_since, other_threads_wait)) return Step::spin;
  if (now < no_yields_until_) return Step::sleep;
  return idle < sleep_after ? Step::yield : Step::sleep;
}

os::Nanoseconds SpinPolicy::spin_time(os::Nanoseconds idle_since, bool other_threads_wait) const {
  if (oversubscribed_) return 0;
  // If two ranks' threads all gave way after the same time, partners could miss each other for ever.
  if (other_threads_wait)
    return shared_spin + static_cast<os::Nanoseconds>(scramble(idle_since) % thread_spin_spread);
  return contended_ ? shared_spin : lone_spin;
}

// Yielding to someone who computes costs a whole time slice, whereas a sleeper that is woken runs at
// once. So long yields are followed by a time without any, which grows while they go on.
void SpinPolicy::note_yield(os::Nanoseconds start, os::Nanoseconds end) {
  contended_ = end - start > lone_yield;
  // With more threads than cores, a thread does better beside those that share its lock than beside the
  // one that it waits for.
  if (contended_ && has_threads_ && !oversubscribed_) share_.move_into();
  // The turns of ranks that gave way by themselves were spent on messages, and are no reason to sleep.
  const os::Nanoseconds took = end - (takes_turns() ? std::clamp(turns_->last_end(), start, end) : start);
  if (took < long_yield) {
    if (end - no_yields_until_ > 20 * long_yield) long_yields_ = 0;
    return;
  }
  long_yields_ = std::min(long_yields_ + 1, 8);
  no_yields_until_ = end + std::min(longest_without_yields, took * ((1 << (long_yields_ - 1)) - 1));
}

}  // namespace weft
