// The biased thread and the progress thread are never inside the lock together.
#include "p2p/process_lock.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace weft {
namespace {

void bias_towards_this_thread(ProcessLock& lock) {
  lock.lock_mutex();
  lock.allow_bias(os::this_thread_id());
  lock.restore_bias();
  lock.unlock_mutex();
}

bool can_take_against_bias(ProcessLock& lock) {
  bool is_taken = false;
  std::thread([&] {
    if ((is_taken = lock.try_lock_against_bias())) lock.unlock_mutex();
  }).join();
  return is_taken;
}

TEST(ProcessLock, ExcludesUnderContention) {
  if (!ProcessLock::prepare_bias()) GTEST_SKIP() << "no membarrier";
  ProcessLock lock;
  bias_towards_this_thread(lock);
  volatile long shared = 0;
  long own = 0, biased = 0;
  std::atomic<long> taken = 0;
  constexpr long wanted = 2000;
  std::thread other([&] {
    while (taken < wanted) {
      std::this_thread::sleep_for(std::chrono::microseconds(1));
      if (!lock.try_lock_against_bias()) continue;
      shared = shared + 1;
      ++taken;
      lock.unlock_mutex();
    }
  });
  for (; taken < wanted; ++own) {
    lock.try_lock_biased() ? void(++biased) : lock.lock_mutex();
    shared = shared + 1;
    if (!lock.try_unlock_biased()) {
      lock.restore_bias();
      lock.unlock_mutex();
    }
    os::relax();
  }
  other.join();
  EXPECT_EQ(shared, own + wanted);
  EXPECT_GT(biased, 0);
}

TEST(ProcessLock, AnotherThreadOfTheProgramCannotReleaseIt) {
  if (!ProcessLock::prepare_bias()) GTEST_SKIP() << "no membarrier";
  ProcessLock lock;
  bias_towards_this_thread(lock);
  ASSERT_TRUE(lock.try_lock_biased());
  std::thread([&] { EXPECT_FALSE(lock.try_lock_biased() || lock.try_unlock_biased()); }).join();
  EXPECT_FALSE(can_take_against_bias(lock));
  EXPECT_TRUE(lock.try_unlock_biased());
  EXPECT_TRUE(can_take_against_bias(lock));
}

TEST(ProcessLock, ForbiddingTheBiasWaitsForItsHolder) {
  if (!ProcessLock::prepare_bias()) GTEST_SKIP() << "no membarrier";
  ProcessLock lock;
  bias_towards_this_thread(lock);
  ASSERT_TRUE(lock.try_lock_biased());
  bool has_left = false;
  std::thread other([&] {
    lock.lock_mutex();
    lock.forbid_bias();
    EXPECT_TRUE(has_left);
    lock.unlock_mutex();
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  has_left = true;
  EXPECT_TRUE(lock.try_unlock_biased());
  other.join();
}

TEST(ProcessLock, AForbiddenBiasDoesNotReturn) {
  ProcessLock lock;
  bias_towards_this_thread(lock);
  ASSERT_TRUE(lock.try_lock_biased());
  lock.forbid_bias();
  EXPECT_TRUE(lock.holds_mutex());
  lock.unlock_mutex();
  bias_towards_this_thread(lock);
  EXPECT_FALSE(lock.try_lock_biased());
}

}  // namespace
}  // namespace weft
