// The copy kernels, under each preset.
#include "node/shared_copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace weft {
namespace {

constexpr Size page = 4 * KiB;
constexpr Size longest = 20 * KiB;
constexpr std::byte untouched{0xee};

struct alignas(page) Area {
  Area() { bytes.fill(untouched); }

  std::array<std::byte, longest + 2 * page> bytes;
};

TEST(SharedCopy, carries_any_size_between_any_places_and_nothing_more) {
  std::mt19937 dice(1);
  const auto below = [&](Size limit) { return static_cast<Size>(dice() % limit); };
  // Half of the places are near the start of a page, where the kernels take another way.
  const auto place = [&] { return below(below(2) == 0 ? 2 * cache_line : page); };

  for (int round = 0; round < 200; ++round) {
    Settings settings = Settings::defaults();
    settings.node_policy = std::array{"zen4", "zen5", "xeon", "generic"}[round % 4];
    const NodePolicy policy = NodePolicy::choose(settings, 1);
    for (const Stores stores : {Stores::plain, Stores::string, Stores::uncached}) {
      const Size size = below(below(4) == 0 ? 3 * cache_line : longest), from = place(), to = place();
      Area source, shared, target, expected;
      std::generate_n(&source.bytes[from], size, [&] { return static_cast<std::byte>(dice()); });
      std::copy_n(&source.bytes[from], size, &expected.bytes[to]);

      copy_to_shared(policy, shared.bytes.data(), &source.bytes[from], size, stores);
      const auto read = std::array{copy_from_shared, stream_from_shared, stream_uncached}[below(3)];
      read(policy, &target.bytes[to], shared.bytes.data(), size, stores);

      ASSERT_TRUE(target.bytes == expected.bytes) << size << " bytes from " << from << " to " << to;
      ASSERT_EQ(shared.bytes[size], untouched);
    }
  }
}

}  // namespace
}  // namespace weft
