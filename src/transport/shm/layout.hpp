// The layout of the transport's area in the node's memory: each rank's incoming rings, then all bounce
// buffers.
//
// A ring for each pair of ranks would cost gigabytes on a large node. So every sender starts in the
// receiver's one shared ring, and the first few that turn out to be busy get a private ring. Such a sender's
// last message in the shared ring names its private ring, which keeps its messages in order.
#pragma once

#include <algorithm>

#include "transport/shm/bounce_buffers.hpp"
#include "transport/shm/ring.hpp"

namespace weft::shm {

inline constexpr int most_local_ranks = UINT16_MAX;

class AreaLayout {
 public:
  static Size size_for(int ranks) {
    return rank_areas_size(ranks) + page + Size{ranks} * bounce_buffers_per_rank * largest_payload;
  }

  AreaLayout(std::byte* area, int ranks)
      : area_(area),
        first_bounce_buffer_(first_bounce_buffer_after(area + rank_areas_size(ranks))),
        private_rings_(private_rings_for(ranks)) {}

  Ring& shared_ring(int rank) const { return ring(rank, 0); }
  Ring& ring(int rank, std::uint64_t number) const {
    return reinterpret_cast<Ring*>(&counter(rank) + 1)[number];
  }

  std::byte* payload_in(BounceBuffer buffer) const {
    return first_bounce_buffer_ + (static_cast<Size>(buffer) - 1) * largest_payload;
  }
  BounceBuffer bounce_buffer_at(const std::byte* payload) const {
    return static_cast<BounceBuffer>((payload - first_bounce_buffer_) / largest_payload + 1);
  }

  // Takes one of the private rings of `rank` and returns its number, or 0 if all are taken.
  int claim_ring(int rank) const {
    const int number = counter(rank).rings_claimed.fetch_add(1, std::memory_order_relaxed) + 1;
    return number <= private_rings_ ? number : 0;
  }

 private:
  static constexpr Size page = 4 * KiB;

  struct alignas(line_pair) RingCounter {
    std::atomic<int> rings_claimed;
  };

  static int private_rings_for(int ranks) { return std::min<int>(ranks - 1, NodePolicy::private_rings); }
  static Size rank_area_size(int private_rings) {
    return sizeof(RingCounter) + (1 + private_rings) * sizeof(Ring);
  }
  static Size rank_areas_size(int ranks) { return ranks * rank_area_size(private_rings_for(ranks)); }
  // Bounce buffers start in the middle of a page. Users' large buffers start near the beginning of one, and a
  // copy between equal page offsets is slow.
  static std::byte* first_bounce_buffer_after(std::byte* end) {
    return end + (page / 2 - reinterpret_cast<std::uintptr_t>(end)) % page;
  }
  RingCounter& counter(int rank) const {
    return *reinterpret_cast<RingCounter*>(area_ + rank * rank_area_size(private_rings_));
  }

  std::byte* area_;
  std::byte* first_bounce_buffer_;
  int private_rings_;
};

}  // namespace weft::shm
