#include "rma/spinlock.hpp"

#include "node/memory.hpp"

namespace weft::rma {

SpinlockUser::SpinlockUser(const Endpoint& endpoint)
    : endpoint_(endpoint),
      own_word_(endpoint.identity.placement.local_index(endpoint.identity.self.rank) + 1) {}

// Spins without the wait loop, because it also runs inside a poll. The holder needs nothing from this rank.
void SpinlockUser::wait_for(Spinlock& spinlock) const {
  constexpr int spins = 128;
  constexpr os::Nanoseconds check_holder_after = 10 * os::millisecond;
  os::Scheduler& scheduler = endpoint_.scheduler;
  const NodeMemory* node = endpoint_.node_memory;
  for (os::Nanoseconds since = 0;;) {
    for (int spin = 0; spin < spins; ++spin) {
      if (spinlock.holder.load(std::memory_order_relaxed) == 0 && try_take(spinlock)) return;
      os::relax();
    }
    scheduler.yield();
    if (since == 0) since = scheduler.now();
    if (scheduler.now() - since < check_holder_after) continue;
    std::int32_t holder = spinlock.holder.load();
    if (holder != 0 && node && node->find_process(holder - 1).has_exited &&
        spinlock.holder.compare_exchange_strong(holder, own_word_))
      return;
    scheduler.sleep({}, os::millisecond);
  }
}

}  // namespace weft::rma
