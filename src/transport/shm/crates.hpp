// Room for payloads that two ranks hand back and forth, as they do the shuttle's slot.
//
// A writer must first take the lines of a ring from the core that read them last. Those of a crate are in
// its own cache, since whoever reads a crate keeps it for an answer. A rank that has none writes to the
// ring, so nobody ever waits for a crate.
#pragma once

#include <algorithm>
#include <array>

#include "transport/shm/ring.hpp"

namespace weft::shm {

inline constexpr int crates_per_rank = NodePolicy::bounce_buffers;

// The crates that one rank has yet to bring into use.
class CrateStock {
 public:
  explicit CrateStock(int rank) : next_(rank * crates_per_rank + 1), end_(next_ + crates_per_rank) {}

  bool is_empty() const { return next_ == end_; }
  Crate take() { return Crate{next_++}; }

 private:
  std::uint32_t next_, end_;
};

// Those of one pair of ranks that are now at this end.
class Crates {
 public:
  Crates(CrateStock& stock, int ranks, const NodePolicy& policy)
      : stock_(stock),
        share_(std::min(std::max(crates_per_rank / std::max(1, ranks - 1), least_share),
                        static_cast<int>(policy.bounce_buffers_per_peer))) {}

  bool has_one() const { return held_count_ > 0 || may_add(); }
  // The one that was read last.
  Crate take() {
    if (held_count_ > 0) return held_[--held_count_];
    ++added_;
    return stock_.take();
  }

  // After a payload of the peer's has been read, from `crate` or from the ring.
  void on_read(Crate crate, Size size) {
    last_read_ = size;
    if (crate != Crate::none)
      held_[held_count_++] = crate;
    else if (wanted_ < share_)
      ++wanted_;
  }
  Size last_read() const { return last_read_; }

 private:
  static constexpr int least_share = 2, largest_share = 8;

  // Only in answer to a payload in the ring: a crate that is sent one way would never come back.
  bool may_add() const { return added_ < wanted_ && !stock_.is_empty(); }

  CrateStock& stock_;
  const int share_;
  int wanted_ = 0, added_ = 0;
  int held_count_ = 0;
  Size last_read_ = 0;
  std::array<Crate, 2 * largest_share> held_{};
};

}  // namespace weft::shm
