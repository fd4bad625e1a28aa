// Ranks in network and pid namespaces of their own.
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <optional>
#include <thread>

#include "node/doorbell.hpp"
#include "node/rank_process.hpp"
#include "os/local_socket.hpp"

namespace weft {
namespace {

constexpr os::Nanoseconds long_sleep = 20 * os::second;

struct SetClock final : os::Scheduler {
  os::Nanoseconds now() const override { return time; }
  void yield() override {}
  void sleep(std::span<const int>, os::Nanoseconds) override {}

  os::Nanoseconds time = 0;
} set_clock;

Wakeup go_to_sleep(Doorbell& doorbell, os::Nanoseconds after = os::millisecond) {
  set_clock.time += after;
  doorbell.drain();
  Wakeup wakeup{{}, long_sleep};
  doorbell.listen(wakeup);
  return wakeup;
}

bool is_woken(const Wakeup& wakeup) {
  pollfd doorbell{wakeup.descriptors.at(0), POLLIN, 0};
  return ::poll(&doorbell, 1, long_sleep / os::millisecond) == 1;
}

class WithoutDescriptors {
 public:
  WithoutDescriptors() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit none{0, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &none);
  }
  ~WithoutDescriptors() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST(Doorbell, wakes_a_rank_in_another_network_namespace) {
  std::array<Doorbell::Record, 2> records{};
  Doorbell outside(records, 0, set_clock);
  go_to_sleep(outside);
  EXPECT_LT(go_to_sleep(outside).limit, long_sleep) << "the other rank may start anywhere";
  std::optional<Doorbell> inside;
  std::thread([&] {
    if (::unshare(CLONE_NEWNET) == 0) go_to_sleep(inside.emplace(records, 1, set_clock));
  }).join();
  if (!inside) GTEST_SKIP() << "namespaces are not allowed here";

  for (int round = 0; round < 200; ++round) {
    Doorbell& sleeper = round % 2 ? *inside : outside;
    const Wakeup wakeup = go_to_sleep(sleeper);
    (round % 2 ? outside : *inside).ring_if_asleep(records[round % 2]);
    ASSERT_TRUE(is_woken(wakeup));
    if (round % 7 == 0) sleeper.stop_relay();
  }
}

TEST(Doorbell, works_for_a_rank_that_has_no_descriptor_left) {
  std::array<Doorbell::Record, 2> records{};
  Doorbell sleeper(records, 0, set_clock), poor(records, 1, set_clock);
  go_to_sleep(sleeper);
  EXPECT_EQ(go_to_sleep(sleeper, os::microsecond).limit, os::millisecond)
      << "a sender may have missed the flag";
  EXPECT_EQ(go_to_sleep(sleeper).limit, long_sleep);
  {
    const WithoutDescriptors limit;
    EXPECT_EQ(go_to_sleep(poor).limit, os::millisecond);
    poor.ring_if_asleep(records[0]);
  }
  EXPECT_TRUE(is_woken(go_to_sleep(sleeper)));
}

// The rank is process 1 of a pid namespace, and looks at this process from there.
TEST(RankProcess, is_found_across_pid_namespaces_until_it_exits) {
  const os::Descriptor file(::memfd_create("weft-test", MFD_CLOEXEC));
  auto [here, there] = os::stream_pair();
  register_rank_process(file.get(), 0);
  pid_t rank = -1;
  std::thread([&, socket = there.get(), other_end = here.get()] {
    if (::unshare(CLONE_NEWPID) != 0 || (rank = ::fork()) != 0) return;
    ::close(other_end);
    register_rank_process(file.get(), 1);
    RankProcess outer = find_rank_process(file.get(), 0);
    ::_exit(::write(socket, &outer, sizeof outer) < 0 || ::read(socket, &outer, 1) < 0);
  }).join();
  if (rank < 0) GTEST_SKIP() << "namespaces are not allowed here";
  there = {};

  RankProcess seen_from_inside{true, -1};
  EXPECT_GT(::read(here.get(), &seen_from_inside, sizeof seen_from_inside), 0);
  EXPECT_FALSE(seen_from_inside.has_exited);
  EXPECT_EQ(seen_from_inside.pid, 0);
  EXPECT_EQ(find_rank_process(file.get(), 1).pid, rank);

  ::kill(rank, SIGKILL);
  siginfo_t end{};
  ::waitid(P_PID, rank, &end, WEXITED | WNOWAIT);
  EXPECT_TRUE(find_rank_process(file.get(), 1).has_exited) << "though nobody has reaped it";
  ::waitpid(rank, nullptr, 0);
  EXPECT_EQ(find_rank_process(file.get(), 0).pid, ::getpid());
}

}  // namespace
}  // namespace weft
