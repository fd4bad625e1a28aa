// The ping-pong slot: one slot that two ranks hand back and forth, so that a reply travels in the cache line
// that brought the request.
//
// A ring's slot moves twice for each message: to the writer, which must own the line, and back to the reader.
// The ping-pong slot is already in the cache of the rank that has just read it, and only that rank may write
// it next. A message in it takes the place of the ring's slot with the same stamp, which keeps the order.
#pragma once

#include <bit>

#include "transport/shm/ring.hpp"

namespace weft::shm {

class PingPong {
 public:
  // The slot lies in the private ring from the lower rank to the higher one, and the lower rank holds it
  // first.
  void hold(RingSlot& slot) {
    held_ = &slot;
    awaited_ = nullptr;
  }
  void await(RingSlot& slot) {
    held_ = nullptr;
    awaited_ = &slot;
  }

  bool is_held() const { return held_ != nullptr; }
  // Gives the slot up for one message. Null if the peer has it, so that the message must go in the ring.
  RingSlot* take() {
    RingSlot* slot = held_;
    if (!slot) return nullptr;
    await(*slot);
    return slot;
  }

  RingSlot* arrived(Stamp wanted) const {
    const auto is_wanted = [&](Stamp stamp) {
      return std::bit_cast<std::uint32_t>(stamp) == std::bit_cast<std::uint32_t>(wanted);
    };
    return awaited_ && is_wanted(awaited_->stamp.load(std::memory_order_acquire)) ? awaited_ : nullptr;
  }
  const RingSlot* awaited() const { return awaited_; }

 private:
  RingSlot* held_ = nullptr;
  RingSlot* awaited_ = nullptr;
};

}  // namespace weft::shm
