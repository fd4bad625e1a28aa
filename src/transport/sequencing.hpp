// Ordering and flow control for the transports whose network gives neither: verbs and ofi.
// All counters are 32 bits wide, as on the wire, and wrap around.
#pragma once

#include <map>
#include <vector>

#include "base/types.hpp"

namespace weft {

// How far counter `a` is ahead of `b`; negative if it is behind.
constexpr std::int32_t distance_ahead(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>(a - b);
}

// Numbers the messages to one peer, and delivers those from it exactly once and in order.
struct Sequencer {
  // Calls `deliver(Bytes)` for each message that is now due. Drops duplicates, and copies early messages.
  template <class Deliver>
  void receive(std::uint32_t number, Bytes message, const Deliver& deliver) {
    if (number != next_expected) [[unlikely]] {
      if (distance_ahead(number, next_expected) > 0)
        early.try_emplace(number, message.begin(), message.end());
      return;
    }
    ++next_expected;
    deliver(message);
    while (!early.empty() && early.contains(next_expected)) deliver(early.extract(next_expected++).mapped());
  }

  std::uint32_t next_to_send = 0, next_expected = 0;
  std::map<std::uint32_t, std::vector<std::byte>> early = {};
};

// Bounds the messages that each end has sent and the other has not yet consumed. Every outgoing message
// carries report(); when none goes that way, the receiver sends a report alone after half of its window.
struct CreditWindow {
  // How many more messages the peer's `window` allows.
  std::int32_t credits(std::uint32_t window) const { return distance_ahead(consumed_by_peer + window, sent); }
  // Reports may come late or twice.
  void on_report(std::uint32_t count) {
    if (count - consumed_by_peer <= sent - consumed_by_peer) consumed_by_peer = count;
  }
  bool is_report_due(std::uint32_t own_window) const { return 2 * (consumed - reported) >= own_window; }
  std::uint32_t report() { return reported = consumed; }

  std::uint32_t sent = 0, consumed = 0;  // the transport counts these
  std::uint32_t consumed_by_peer = 0, reported = 0;
};

}  // namespace weft
