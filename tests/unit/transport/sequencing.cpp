// Sequencer and CreditWindow, over a seeded network that delays, reorders and duplicates.
#include "transport/sequencing.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <optional>
#include <random>

namespace weft {
namespace {

struct Datagram {
  std::optional<std::uint32_t> number;  // none if it only returns credit
  std::uint32_t report;
  int content;
};

struct End {
  End(std::uint32_t first, std::uint32_t own_window)
      : window(own_window), sequencer{first, first}, credit{first, first, first, first} {}

  void send_to(End& peer) {
    if (credit.credits(peer.window) <= 0) return;
    ++credit.sent;
    peer.in_flight.push_back({sequencer.next_to_send++, credit.report(), sent++});
  }

  void take(const Datagram& datagram, End& peer) {
    credit.on_report(datagram.report);
    if (datagram.number)
      sequencer.receive(*datagram.number, bytes_of(datagram.content), [&](Bytes due) {
        int content = -1;
        std::memcpy(&content, due.data(), sizeof content);
        EXPECT_EQ(content, delivered++);
        ++credit.consumed;
      });
    if (credit.is_report_due(window)) peer.in_flight.push_back({std::nullopt, credit.report(), 0});
  }

  std::uint32_t window;
  Sequencer sequencer;
  CreditWindow credit;
  std::vector<Datagram> in_flight;  // towards this end
  int sent = 0, delivered = 0;
};

TEST(Sequencing, MessagesArriveOnceInOrderAndWithinTheWindow) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](std::size_t limit) { return static_cast<std::uint32_t>(random() % limit); };
    const std::uint32_t first = seed % 2 == 0 ? 0 : UINT32_MAX - below(100);  // the counters wrap
    std::array ends{End(first, 1 + below(40)), End(first, 1 + below(40))};
    const std::array totals{150, seed % 3 == 0 ? 0 : 150};  // one-way traffic needs reports of their own

    for (int steps = 0; ends[1].delivered < totals[0] || ends[0].delivered < totals[1]; ++steps) {
      ASSERT_LT(steps, 100'000) << "the sender never got credit";
      const std::uint32_t side = below(2);
      End &self = ends[side], &peer = ends[1 - side];
      if (below(2) == 0 && self.sent < totals[side]) {
        self.send_to(peer);
      } else if (!self.in_flight.empty()) {
        const auto chosen = self.in_flight.begin() + below(self.in_flight.size());
        const Datagram datagram = *chosen;
        if (below(5) != 0) self.in_flight.erase(chosen);  // or else it comes again
        self.take(datagram, peer);
      }
      ASSERT_LE(self.sent - peer.delivered, static_cast<int>(peer.window));
      ASSERT_LT(self.sequencer.early.size(), self.window);
    }
    EXPECT_TRUE(ends[0].sequencer.early.empty() && ends[1].sequencer.early.empty());
  }
}

TEST(Sequencing, AStaleOrImpossibleReportChangesNothing) {
  CreditWindow credit{.sent = 8};
  credit.on_report(5);
  for (const std::uint32_t report : {3U, 9U}) credit.on_report(report);
  EXPECT_EQ(credit.credits(8), 5);
}

}  // namespace
}  // namespace weft
