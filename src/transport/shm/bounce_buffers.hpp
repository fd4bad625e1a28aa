// Bounce buffers: space for one large payload each, which two ranks hand back and forth like the ping-pong
// slot.
//
// A writer must first take a ring's cache lines from the core that read them last. The lines of a bounce
// buffer are already in the writer's cache, because the rank that reads a bounce buffer keeps it for its next
// message. A rank that holds none writes to the ring, so nobody ever waits for one.
#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <vector>

#include "transport/shm/ring.hpp"

namespace weft::shm {

// The bounce buffers of one rank that no pair is using.
struct BounceBufferPool : std::vector<BounceBuffer> {
  BounceBufferPool(int rank, int count) {
    for (int i = count; i > 0; --i) push_back(static_cast<BounceBuffer>(rank * count + i));
  }
};

// The bounce buffers of one pair of ranks that this rank holds now.
class HeldBounceBuffers {
 public:
  HeldBounceBuffers(BounceBufferPool& pool, int ranks, const NodePolicy& policy)
      : pool_(pool),
        share_(std::min(std::max(int{NodePolicy::bounce_buffers} / std::max(1, ranks - 1), least_share),
                        static_cast<int>(policy.bounce_buffers_per_peer))) {}

  bool has_one() const { return held_count_ > 0 || may_add(); }
  // Takes the buffer that was read last, since it is the most likely to be cached.
  BounceBuffer take() {
    if (held_count_ > 0) return held_[--held_count_];
    assert(!pool_.empty());
    ++added_;
    const BounceBuffer added = pool_.back();
    pool_.pop_back();
    return added;
  }

  // Call after reading a payload of the peer's, from `buffer` or, if that is none, from the ring.
  void on_read(BounceBuffer buffer, Size size) {
    assert(buffer == BounceBuffer::none || held_count_ < std::ssize(held_));
    last_read_ = size;
    if (buffer != BounceBuffer::none)
      held_[held_count_++] = buffer;
    else if (wanted_ < share_)
      ++wanted_;
  }
  Size last_read() const { return last_read_; }

  // Returns to the pool as many buffers as this rank has added, if it holds them.
  void release() {
    for (; held_count_ > 0 && added_ > 0; --added_) pool_.push_back(held_[--held_count_]);
    assert(std::ssize(pool_) <= NodePolicy::bounce_buffers);
    wanted_ = added_;
  }

 private:
  static constexpr int least_share = 2, largest_share = 8;

  // A rank adds a buffer only after it has read a payload from the ring. With traffic in one direction, the
  // buffer would never come back.
  bool may_add() const { return added_ < wanted_ && !pool_.empty(); }

  BounceBufferPool& pool_;
  const int share_;  // the most buffers that this rank adds to the pair's
  int wanted_ = 0, added_ = 0;
  int held_count_ = 0;
  Size last_read_ = 0;
  std::array<BounceBuffer, 2 * largest_share> held_{};
};

}  // namespace weft::shm
