// Makes accumulates atomic on memory that several processes map. It is the one mechanism for all types and
// operations, because processor atomics would not be atomic against the vector kernels of a large call.
//
// It is held for one bounded step that calls nothing that could wait. Its word names the holder, so a
// process that dies there gives the others an error and not a hang.
#pragma once

#include <atomic>
#include <cstdint>

#include "p2p/endpoint.hpp"

namespace weft::rma {

// Lives in shared memory; all zeros is free.
struct Spinlock {
  std::atomic<std::int32_t> holder;
};

// How this process takes guards.
class SpinlockUser {
 public:
  explicit SpinlockUser(const Endpoint& endpoint);

  // Memory that only its owner touches has no guard.
  class Hold : Pinned {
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
    return spinlock.holder.compare_exchange_strong(free, pid_);
  }
  void wait_for(Spinlock& spinlock) const;

  const Endpoint& endpoint_;
  const std::int32_t pid_;
};

}  // namespace weft::rma
