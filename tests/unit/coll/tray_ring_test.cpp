// A writer that is some posts ahead of its readers, against a list of the trays that they may still read.
#include "coll/tray_ring.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace weft::coll {
namespace {

struct Tray {
  Size position;
  Size bytes;

  Size first() const { return TrayRing::offset_of(position); }
  bool overlaps(const Tray& other) const {
    return first() < other.first() + other.bytes && other.first() < first() + bytes;
  }
};

TEST(TrayRing, NoTrayCoversOneThatMayStillBeRead) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const Size largest = 64 * KiB >> seed % 8;
    const std::size_t longest_lead = 1 + seed * 3 % 64;
    TrayRing ring;
    std::deque<Tray> unread;
    const auto oldest = [&] { return unread.empty() ? ring.end() : unread.front().position; };
    for (int post = 0; post < 2000; ++post) {
      while (unread.size() > longest_lead - random() % 2) unread.pop_front();
      const Size bytes = 1 + static_cast<Size>(random()) % largest;
      const Tray tray{ring.next(bytes, oldest()), bytes};
      while (!unread.empty() && !TrayRing::is_free(tray.position, bytes, oldest())) unread.pop_front();
      ASSERT_LE(tray.first() + bytes, TrayRing::capacity) << "seed " << seed;
      for (const Tray& other : unread) ASSERT_FALSE(tray.overlaps(other)) << "seed " << seed;
      ring.take(tray.position, bytes);
      unread.push_back(tray);
    }
  }
}

TEST(TrayRing, RanksThatKeepInStepUseLittleOfIt) {
  TrayRing ring;
  Size previous = 0;
  for (int post = 0; post < 1000; ++post) {
    previous = ring.next(1 * KiB, previous);
    ring.take(previous, 1 * KiB);
    ASSERT_LT(TrayRing::offset_of(previous), 64 * KiB);
  }
}

}  // namespace
}  // namespace weft::coll
