#include "p2p/spin_policy.hpp"

#include <algorithm>

namespace weft {
namespace {

constexpr os::Nanoseconds uncontended_spin = 20 * os::microsecond;
constexpr os::Nanoseconds contended_spin = 1500;  // a round trip between two cores, with time to spare
constexpr os::Nanoseconds thread_spin_spread = 8 * os::microsecond;

// Waking costs about 100 us, mostly in cold caches, which is negligible after a wait of this length.
constexpr os::Nanoseconds long_wait = 32 * os::millisecond;

constexpr os::Nanoseconds uncontended_yield = 2 * os::microsecond;  // a longer yield ran another thread
constexpr os::Nanoseconds long_yield = 600 * os::microsecond;       // a longer one ran a thread that computes
constexpr os::Nanoseconds longest_without_yields = 250 * os::millisecond;
// This many slow yields in a row show a shared core. An interrupt or the progress thread causes fewer.
constexpr int slow_yields_on_shared_core = 8;

}  // namespace

SpinPolicy::Action SpinPolicy::next_action(os::Nanoseconds now, os::Nanoseconds idle_since,
                                           bool other_threads_wait) const {
  const os::Nanoseconds idle = now - idle_since;
  if (idle < spin_time(idle_since, other_threads_wait)) return Action::spin;
  if (now < no_yields_until_) return Action::sleep;
  const bool is_core_shared = slow_yields_ == slow_yields_on_shared_core;
  return idle < (is_core_shared ? least_time_awake : time_awake_) ? Action::yield : Action::sleep;
}

// Unequal loads make a rank wait about as long in every step, so it stays awake for the next such wait.
void SpinPolicy::note_end_of_wait(os::Nanoseconds idle) {
  if (idle >= least_time_awake && idle < long_wait && !oversubscribed_) time_awake_ = idle * 3 / 2;
}

os::Nanoseconds SpinPolicy::spin_time(os::Nanoseconds idle_since, bool other_threads_wait) const {
  if (oversubscribed_) return 0;
  // Randomised: if all threads yielded after the same time, partners could miss each other for ever.
  if (other_threads_wait)
    return contended_spin + static_cast<os::Nanoseconds>(scramble(idle_since) % thread_spin_spread);
  return is_contended() ? contended_spin : uncontended_spin;
}

// Yielding to a process that computes costs a whole time slice, whereas a sleeper that is woken runs at once.
// So after a long yield, waits sleep instead of yielding, for a time that grows while long yields recur.
void SpinPolicy::note_yield(os::Nanoseconds start, os::Nanoseconds end) {
  slow_yields_ = end - start > uncontended_yield ? std::min(slow_yields_ + 1, slow_yields_on_shared_core) : 0;
  // With more threads than cores, a thread runs better beside the threads that share its lock than beside the
  // rank that it waits for.
  if (is_contended() && has_threads_ && !oversubscribed_) share_.move_into();
  // Time that other ranks ended by yielding was spent on messages, so it does not count towards a long yield.
  const os::Nanoseconds took =
      end - (uses_yield_times() ? std::clamp(yield_times_->last_yield(), start, end) : start);
  if (took < long_yield) {
    if (end - no_yields_until_ > 20 * long_yield) long_yields_ = 0;
    return;
  }
  long_yields_ = std::min(long_yields_ + 1, 8);
  no_yields_until_ = end + std::min(longest_without_yields, took * ((1 << (long_yields_ - 1)) - 1));
}

}  // namespace weft
