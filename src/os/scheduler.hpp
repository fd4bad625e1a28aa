// The clock, yielding and sleeping, as the engine uses them. The simulator supplies its own.
#pragma once

#include "base/types.hpp"

namespace weft::os {

using Nanoseconds = std::int64_t;
inline constexpr Nanoseconds microsecond = 1000;
inline constexpr Nanoseconds millisecond = 1000 * microsecond;
inline constexpr Nanoseconds second = 1000 * millisecond;

class Scheduler : NonMovable {
 public:
  virtual ~Scheduler() = default;

  // Monotonic.
  virtual Nanoseconds now() const = 0;
  // Like now(), but reading it has no effect on a simulated clock.
  virtual Nanoseconds timestamp() const { return now(); }
  // Lets another thread have this core.
  virtual void yield() = 0;
  // Returns when one of `descriptors` is readable or after `limit`, and sometimes earlier.
  virtual void sleep(std::span<const int> descriptors, Nanoseconds limit) = 0;
  // A simulated process has one thread and no descriptors, and sleeping costs it nothing.
  virtual bool is_simulated() const { return false; }
};

class SystemScheduler final : public Scheduler {
 public:
  Nanoseconds now() const override;
  void yield() override;
  void sleep(std::span<const int> descriptors, Nanoseconds limit) override;
};

// Tells the core that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace weft::os
