// The layout of the transport's area in the node's memory: each rank's shared ring and ping-pong slots, then
// all private rings, then all bounce buffers.
//
// A ring for each pair of ranks would cost gigabytes on a large node. So every sender starts in the
// receiver's one shared ring, and a busy one claims one of the receiver's few private rings. Private rings
// and bounce buffers have one budget for the node. With more ranks they get smaller, and then fewer.
#pragma once

#include <algorithm>
#include <bit>

#include "transport/shm/ring.hpp"

namespace weft::shm {

inline constexpr int most_local_ranks = UINT16_MAX;

class AreaLayout {
 public:
  // `area` starts a page. It may be null if only the sizes are wanted.
  AreaLayout(std::byte* area, int ranks, const NodePolicy& policy)
      : area_(area), ping_pong_reach_(std::min(ranks - 1, largest_ping_pong_reach)) {
    const Size share = policy.private_ring_memory / ranks;
    const Size wanted = std::min<Size>(ranks - 1, NodePolicy::private_rings);
    while (private_capacity_ > least_capacity &&
           wanted * private_ring_size() + NodePolicy::bounce_buffers * largest_private_payload() > share)
      private_capacity_ /= 2;
    private_rings_ = static_cast<int>(std::min(wanted, share / private_ring_size()));
    const Size rest = share - private_rings_ * private_ring_size();
    bounce_buffers_ =
        static_cast<int>(std::min(NodePolicy::bounce_buffers, rest / largest_private_payload()));
    first_private_ring_ = ranks * rank_area_size();
    // Bounce buffers start in the middle of a page. Users' large buffers start near the beginning of one, and
    // a copy between equal page offsets is slow.
    first_bounce_buffer_ =
        round_up(first_private_ring_ + Size{ranks} * private_rings_ * private_ring_size(), page) + page / 2;
    size_ = first_bounce_buffer_ + Size{ranks} * bounce_buffers_ * largest_private_payload();
  }

  Size size() const { return size_; }
  // For each rank.
  int private_rings() const { return private_rings_; }
  int bounce_buffers() const { return bounce_buffers_; }
  std::uint32_t private_capacity() const { return private_capacity_; }
  // Also the size of a bounce buffer.
  Size largest_private_payload() const { return private_capacity_ / 2; }

  Ring& shared_ring(int rank) const { return at<Ring>(rank * rank_area_size() + shared_ring_offset()); }
  // Private rings are numbered from 1.
  Ring& private_ring(int rank, int number) const {
    return at<Ring>(first_private_ring_ + (Size{rank} * private_rings_ + number - 1) * private_ring_size());
  }
  // Null if the pair has none.
  RingSlot* ping_pong_slot(int rank, int other) const {
    const int distance = std::abs(rank - other);
    if (distance == 0 || distance > ping_pong_reach_) return nullptr;
    return &at<RingSlot>(std::max(rank, other) * rank_area_size() + distance * interference_size);
  }

  std::byte* payload_in(BounceBuffer buffer) const {
    return area_ + first_bounce_buffer_ + (static_cast<Size>(buffer) - 1) * largest_private_payload();
  }
  BounceBuffer bounce_buffer_at(const std::byte* payload) const {
    return static_cast<BounceBuffer>((payload - area_ - first_bounce_buffer_) / largest_private_payload() +
                                     1);
  }

  // Names the slot of a shared ring that `rank` is claiming or has claimed last. A slot that is claimed,
  // empty and named by no living rank will never be written.
  std::atomic<std::uint64_t>& intent_of(int rank) const {
    return at<std::atomic<std::uint64_t>>(rank * rank_area_size() + sizeof(std::uint64_t));
  }
  static std::uint64_t intent(int reader, std::uint32_t slot) { return (reader + 1ULL) << 32 | slot; }

  bool has_free_ring(int rank) const { return std::countr_one(claimed_rings(rank).load()) < private_rings_; }
  // Takes one of the private rings of `rank` and returns its number, or 0 if all are taken.
  int claim_ring(int rank) const {
    for (std::uint32_t claimed = claimed_rings(rank).load();;) {
      const int first_free = std::countr_one(claimed);
      if (first_free >= private_rings_) return 0;
      if (claimed_rings(rank).compare_exchange_weak(claimed, claimed | 1U << first_free))
        return first_free + 1;
    }
  }
  // Called by the reader, once the ring is closed and empty.
  void release_ring(int rank, int number) const { claimed_rings(rank).fetch_and(~(1U << (number - 1))); }

 private:
  static constexpr Size page = 4 * KiB;  // the period at which addresses alias, whatever the kernel's page
  static constexpr std::uint32_t least_capacity = 32 * KiB;
  static constexpr int largest_ping_pong_reach = 64 * KiB / interference_size;
  static_assert(NodePolicy::private_rings <= 32, "claimed_rings has a bit for each");

  template <class T>
  T& at(Size offset) const {
    return *reinterpret_cast<T*>(area_ + offset);
  }
  // A rank's area has this word, its intent, a ping-pong slot for each lower rank within reach, and the
  // shared ring.
  std::atomic<std::uint32_t>& claimed_rings(int rank) const {
    return at<std::atomic<std::uint32_t>>(rank * rank_area_size());
  }
  Size shared_ring_offset() const { return (1 + ping_pong_reach_) * interference_size; }
  Size rank_area_size() const { return shared_ring_offset() + Size{sizeof(Ring)} + shared_capacity; }
  Size private_ring_size() const { return Size{sizeof(Ring)} + private_capacity_; }

  std::byte* area_;
  int ping_pong_reach_;  // the largest difference between the local indices of a pair that has a slot
  std::uint32_t private_capacity_ = shared_capacity;
  int private_rings_, bounce_buffers_;
  Size first_private_ring_, first_bounce_buffer_, size_;
};

}  // namespace weft::shm
