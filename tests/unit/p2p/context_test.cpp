#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "p2p/team.hpp"

namespace weft {
namespace {

// A chain of duplicates, each with many children.
std::vector<ContextId> family() {
  std::vector<ContextId> ids;
  ContextId parent{};
  for (int depth = 0; depth < 300; ++depth) {
    for (std::uint64_t child = 0; child < 300; ++child) ids.push_back(derive_context(parent, child));
    parent = ids.back();
  }
  return ids;
}

TEST(Context, DerivedIdsDiffer) {
  std::vector<ContextId> ids = family();
  std::sort(ids.begin(), ids.end());
  EXPECT_EQ(std::adjacent_find(ids.begin(), ids.end()), ids.end());
}

TEST(Context, NoIdReadsAsNotANumber) {
  for (const ContextId id : family()) {
    ASSERT_TRUE(std::isfinite(std::bit_cast<double>(id)));
    for (const float half : std::bit_cast<std::array<float, 2>>(id)) ASSERT_TRUE(std::isfinite(half));
  }
}

}  // namespace
}  // namespace weft
