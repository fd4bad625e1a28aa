#include "node/granule_map.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace weft {
namespace {

constexpr Size granules = 1000;

TEST(GranuleMap, gives_the_first_run_that_fits) {
  const auto map = std::make_unique<GranuleMap>();
  std::vector<char> model(granules);
  std::vector<std::pair<Size, Size>> live;
  std::mt19937 dice(1);
  for (int step = 0; step < 3000; ++step) {
    if (!live.empty() && dice() % 5 < 2) {
      std::swap(live[dice() % live.size()], live.back());
      map->release(live.back().first, live.back().second);
      std::fill_n(model.begin() + live.back().first, live.back().second, 0);
      live.pop_back();
      continue;
    }
    const Size count = 1 + dice() % (dice() % 2 ? 4 : 200), from = dice() % 2 ? 0 : dice() % granules;
    const auto run = std::search_n(model.begin() + from, model.end(), count, 0);
    ASSERT_EQ(map->claim(count, from, granules).value_or(granules), run - model.begin());
    if (run == model.end()) continue;
    std::fill_n(run, count, 1);
    live.emplace_back(run - model.begin(), count);
  }
}

TEST(GranuleMap, threads_never_get_the_same_granule) {
  const auto map = std::make_unique<GranuleMap>();
  std::vector<int> owners(granules);
  const auto work = [&](int self) {
    std::mt19937 dice(self);
    for (int step = 0; step < 10000; ++step) {
      const Size count = 1 + dice() % 100;
      const std::optional<Size> first = map->claim(count, 0, granules);
      if (!first) continue;
      for (Size at = *first; at < *first + count; ++at) ASSERT_EQ(std::exchange(owners[at], self), 0);
      for (Size at = *first; at < *first + count; ++at) ASSERT_EQ(std::exchange(owners[at], 0), self);
      map->release(*first, count);
    }
  };
  { const std::jthread a(work, 1), b(work, 2), c(work, 3); }
  EXPECT_EQ(map->claim(granules, 0, granules), 0);
}

}  // namespace
}  // namespace weft
