#include "base/pool.hpp"

#include <gtest/gtest.h>
#include <malloc.h>

#include <cstring>
#include <vector>

namespace weft {
namespace {

class LargeBlocks : public testing::Test {
 protected:
  static constexpr std::size_t budget = 4 * MiB;

  void SetUp() override {
#ifdef WEFT_SANITIZED
    GTEST_SKIP() << "nothing is recycled under a sanitizer";
#endif
    pool.keep_large_blocks(budget);
  }

  static std::size_t heap_in_use() { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; }

  Pool pool;
};

TEST_F(LargeBlocks, ServeRequestsOfAboutTheirSize) {
  void* first = pool.allocate(MiB);
  Pool::release(first);
  for (const std::size_t size : {MiB / 4, MiB - 4 * KiB, MiB + 4 * KiB}) {
    void* next = pool.allocate(size);
    EXPECT_EQ(next == first, size == MiB - 4 * KiB) << size;
    std::memset(next, 1, size);
    Pool::release(next);
  }
}

TEST_F(LargeBlocks, StayWithinTheBudget) {
  const std::size_t before = heap_in_use();
  std::vector<void*> blocks;
  for (std::size_t size = 8 * KiB; size <= 2 * budget; size += size / 8)
    blocks.push_back(pool.allocate(size));
  for (void* block : blocks) Pool::release(block);
  EXPECT_GT(heap_in_use() - before, budget / 2);
  EXPECT_LE(heap_in_use() - before, budget + 64 * KiB);
}

}  // namespace
}  // namespace weft
