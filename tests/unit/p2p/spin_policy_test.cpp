#include "p2p/spin_policy.hpp"

#include <gtest/gtest.h>

namespace weft {
namespace {

using Action = SpinPolicy::Action;

// A rank with a core of its own, whose last wait took 20 ms, and which has now waited for 10 ms.
class SpinPolicyAfterLongWait : public testing::Test {
 protected:
  SpinPolicyAfterLongWait() { policy.note_end_of_wait(20 * os::millisecond); }

  Action after_yields(int count, os::Nanoseconds each) {
    for (; count > 0; --count, now += each) policy.note_yield(now, now + each);
    return policy.next_action(now, start, false);
  }

  SpinPolicy policy{os::CpuShare{0, 2, 2}};
  const os::Nanoseconds start = os::second;
  os::Nanoseconds now = start + 10 * os::millisecond;
};

TEST_F(SpinPolicyAfterLongWait, InterruptsDoNotSendItToSleep) {
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(after_yields(100, 300), Action::yield);
    EXPECT_EQ(after_yields(3, 30 * os::microsecond), Action::yield);
  }
}

TEST_F(SpinPolicyAfterLongWait, ItSleepsIfAnotherThreadWantsTheCore) {
  EXPECT_EQ(after_yields(20, 30 * os::microsecond), Action::sleep);
}

TEST_F(SpinPolicyAfterLongWait, ItSleepsOnceThisWaitIsMuchLonger) {
  now += 30 * os::millisecond;
  EXPECT_EQ(after_yields(1, 300), Action::sleep);
}

}  // namespace
}  // namespace weft
