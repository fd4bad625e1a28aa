// Makes accumulates atomic on window memory that several processes map. One spinlock serves all types and
// operations, because processor atomics would not be atomic against the vector kernels of a large call.
//
// The lock is held for one bounded step, which calls nothing that could wait. Its word names the holder, so
// the others can take it from a rank that has died holding it.
#pragma once

#include <atomic>
#include <cstdint>

#include "p2p/endpoint.hpp"

namespace weft::rma {

// Lives in shared memory.
struct Spinlock {
  std::atomic<std::int32_t> holder;  // the holder's local index + 1; 0 if the lock is free
};

// Takes spinlocks in the name of this rank.
class SpinlockUser {
 public:
  explicit SpinlockUser(const Endpoint& endpoint);

  // Holds a spinlock while it lives. `spinlock` is null for memory that only its owner touches.
  class Hold : NonMovable {
   public:
    Hold(const SpinlockUser& user, Spinlock* spinlock) : spinlock_(spinlock) {
      if (spinlock && !user.try_take(*spinlock)) [[unlikely]]
        user.wait_for(*spinlock);
    }
    ~Hold() {
      if (spinlock_) spinlock_->holder.store(0, std::memory_order_release);
    }

   private:
    Spinlock* spinlock_;
  };

 private:
  bool try_take(Spinlock& spinlock) const {
    std::int32_t free = 0;
    return spinlock.holder.compare_exchange_strong(free, own_word_);
  }
  void wait_for(Spinlock& spinlock) const;

  const Endpoint& endpoint_;
  const std::int32_t own_word_;  // the value of Spinlock::holder that names this rank
};

}  // namespace weft::rma
