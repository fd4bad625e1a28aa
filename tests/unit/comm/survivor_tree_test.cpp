#include "comm/recovery/survivor_tree.hpp"

#include <gtest/gtest.h>

#include <random>

namespace weft {
namespace {

// Walks down from `rank`, counts the visits, and returns the height.
int walk(int rank, const std::vector<int>& dead, std::vector<int>& visits) {
  const int size = static_cast<int>(visits.size());
  int height = 0;
  if (visits[rank]++ > 0) return height;
  for (const int child : SurvivorTree(rank, size, dead).children) {
    EXPECT_EQ(SurvivorTree(child, size, dead).parent, rank);
    height = std::max(height, 1 + walk(child, dead, visits));
  }
  return height;
}

TEST(SurvivorTree, SpansTheLivingRanksWithLogarithmicHeight) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int size = 1 + static_cast<int>(random() % (seed % 4 == 0 ? 1365 : 21));
    const auto percent_dead = random() % 100;
    std::vector<int> dead, expected(size, 1), visits(size);
    for (int rank = 0, spared = static_cast<int>(random() % size); rank < size; ++rank)
      if (rank != spared && random() % 100 < percent_dead) {
        dead.push_back(rank);
        expected[rank] = 0;
      }
    const int root = static_cast<int>(std::ranges::find(expected, 1) - expected.begin());
    EXPECT_EQ(SurvivorTree(root, size, dead).parent, -1);
    EXPECT_LE(walk(root, dead, visits), size <= 21 ? 2 : 5);
    EXPECT_EQ(visits, expected);
  }
}

TEST(SurvivorTree, ADeathMovesOnlyTheDeadRanksChildren) {
  constexpr int size = 200;
  for (int dead = 1; dead < size; ++dead)
    for (int rank = 0; rank < size; ++rank) {
      if (rank == dead) continue;
      const int before = SurvivorTree(rank, size, {}).parent;
      EXPECT_EQ(SurvivorTree(rank, size, {dead}).parent,
                before == dead ? SurvivorTree(dead, size, {}).parent : before);
    }
}

}  // namespace
}  // namespace weft
