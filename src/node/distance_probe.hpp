// Tells whether the reader of shared memory is far from the writer, which means that they share no cache.
//
// For a near reader, plain stores are fastest. For a far one, each plain store must first take its line from
// the reader's cache, and uncached stores are faster. The topology cannot tell which case holds, because
// ranks need not be bound and a virtual machine's cores move. So the writer times a load of the reader's
// echo: a word in a cache line of its own, which the reader changes after each large payload.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "node/policy.hpp"
#include "os/scheduler.hpp"

namespace weft {

class DistanceProbe {
 public:
  // Call before writing `size` bytes. False for small payloads, where the fence after uncached stores would
  // cost more than they gain.
  bool is_far_for(Size size, const std::atomic<std::uint32_t>& echo, const NodePolicy& policy,
                  const os::Scheduler& clock) {
    if (size < policy.large_payload) return false;
    if ((until_sample_ -= size) <= 0) sample(echo, policy, clock);
    return votes_ > 0;
  }

 private:
  void sample(const std::atomic<std::uint32_t>& echo, const NodePolicy& policy, const os::Scheduler& clock) {
    until_sample_ = policy.distance_sample_interval;
    if (policy.far_latency == 0) votes_ = 1;
    if (policy.far_latency == 0 || policy.far_latency == NodePolicy::never) return;
    const os::Nanoseconds start = clock.now();
    const os::Nanoseconds before = clock.now();
    const std::uint32_t value = echo.load(std::memory_order_acquire);
    const os::Nanoseconds latency = (clock.now() - before) - (before - start);
    // An unchanged echo came from this core's own cache, so its latency says nothing about the reader.
    if (std::exchange(last_echo_, value) != value)
      votes_ = std::clamp(votes_ + (latency > policy.far_latency ? 1 : -1), -2, 3);
  }

  Size until_sample_ = 0;
  std::uint32_t last_echo_ = 0;
  int votes_ = 0;  // samples that were far, less those that were near; bounded, so that it follows a move
};

}  // namespace weft
