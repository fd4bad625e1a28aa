// Whether the reader of shared memory shares a cache with its writer, found by timing a line's trip.
//
// Within one cache, ordinary stores are fastest. Between caches each of them must first take its line from
// the readers, and stores that go straight to memory are faster. Topology files cannot tell
// which holds: ranks need not be bound, and a virtual machine's cores move.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "os/scheduler.hpp"
#include "os/shared_copy.hpp"

namespace weft::shm {

// Below this, the fence that uncached stores need costs more than they gain.
inline constexpr Size large_payload = 8 * KiB;

class Distance {
 public:
  // Call before writing `size` bytes. `echo` is a word in a line of its own, which the reader changes after
  // each large payload.
  bool is_far_for(Size size, const std::atomic<std::uint32_t>& echo, const os::Scheduler& clock) {
    if (size < large_payload) return false;
    if ((until_sample_ -= size) <= 0) sample(echo, clock);
    return is_far();
  }
  bool is_far() const { return votes_ > 0; }

 private:
  static constexpr Size bytes_between_samples = 256 * KiB;
  static constexpr os::Nanoseconds far_trip = 65;

  void sample(const std::atomic<std::uint32_t>& echo, const os::Scheduler& clock) {
    until_sample_ = bytes_between_samples;
    if (!os::has_fast_uncached_stores()) return;
    const os::Nanoseconds start = clock.now();
    const os::Nanoseconds before = clock.now();
    const std::uint32_t heard = echo.load(std::memory_order_acquire);
    const os::Nanoseconds trip = (clock.now() - before) - (before - start);
    // An unchanged word came from this core's own cache, and says nothing.
    if (std::exchange(last_heard_, heard) != heard)
      votes_ = std::clamp(votes_ + (trip > far_trip ? 1 : -1), -2, 3);
  }

  Size until_sample_ = 0;
  std::uint32_t last_heard_ = 0;
  int votes_ = 0;
};

}  // namespace weft::shm
