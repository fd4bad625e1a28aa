// What each rank of a node has in shared memory, for others to write to.
//
// Rings for all pairs would cost gigabytes on a large node. So every sender starts in the one inbox, and
// the first few that turn out to be busy get a ring of their own. The last message that such a sender
// puts in the inbox is a marker that names the ring, which keeps its messages in order.
#pragma once

#include <algorithm>

#include "transport/shm/crates.hpp"
#include "transport/shm/ring.hpp"

namespace weft::shm {

inline constexpr int most_private_rings = NodePolicy::private_rings;
inline constexpr int most_local_ranks = UINT16_MAX;

class Mailboxes {
 public:
  static Size size_for(int ranks) {
    return mailboxes_size(ranks) + page + Size{ranks} * crates_per_rank * largest_payload;
  }

  Mailboxes(std::byte* area, int ranks)
      : area_(area),
        crates_(first_crate_after(area + mailboxes_size(ranks))),
        private_rings_(private_rings_for(ranks)) {}

  Ring& inbox(int rank) const { return ring(rank, 0); }
  Ring& ring(int rank, std::uint64_t number) const {
    return reinterpret_cast<Ring*>(&front(rank) + 1)[number];
  }

  std::byte* payload_in(Crate crate) const {
    return crates_ + (static_cast<Size>(crate) - 1) * largest_payload;
  }
  Crate crate_at(const std::byte* payload) const {
    return static_cast<Crate>((payload - crates_) / largest_payload + 1);
  }

  // The number of a ring that is now the caller's, or 0 if all are taken.
  int claim_ring(int rank) const {
    const int number = front(rank).rings_claimed.fetch_add(1, std::memory_order_relaxed) + 1;
    return number <= private_rings_ ? number : 0;
  }

 private:
  static constexpr Size page = 4 * KiB;

  struct alignas(apart) Front {
    std::atomic<int> rings_claimed;
  };

  static int private_rings_for(int ranks) { return std::min(ranks - 1, most_private_rings); }
  static Size mailbox_size(int private_rings) { return sizeof(Front) + (1 + private_rings) * sizeof(Ring); }
  static Size mailboxes_size(int ranks) { return ranks * mailbox_size(private_rings_for(ranks)); }
  // Far from the start of a page, where large buffers begin: a copy between equal places is slow.
  static std::byte* first_crate_after(std::byte* end) {
    return end + (page / 2 - reinterpret_cast<std::uintptr_t>(end)) % page;
  }
  Front& front(int rank) const {
    return *reinterpret_cast<Front*>(area_ + rank * mailbox_size(private_rings_));
  }

  std::byte* area_;
  std::byte* crates_;
  int private_rings_;
};

}  // namespace weft::shm
