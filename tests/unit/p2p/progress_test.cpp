// The wait loop with threads: whom it wakes, and that it stays usable when a poll, task or condition throws.
#include "p2p/progress.hpp"

#include <gtest/gtest.h>

#include <new>
#include <thread>

namespace weft {
namespace {

struct IdleTransport final : Transport {
  std::string_view name() const override { return "idle"; }
  std::string address() const override { return {}; }
  Link* connect(ProcessId) override { return nullptr; }
  bool poll(Sink&) override { return std::exchange(poll_throws, false) ? throw std::bad_alloc() : false; }
  bool prepare_to_sleep(Wakeup& wakeup) override {
    ++prepared;
    wakeup.limit = sleep_limit;
    return std::exchange(prepare_throws, false) ? throw std::bad_alloc() : true;
  }
  void woke() override { ++woken; }
  bool close() override { return true; }
  std::vector<Traffic> traffic() const override { return {}; }

  bool poll_throws = false, prepare_throws = false;
  int prepared = 0, woken = 0;
  os::Nanoseconds sleep_limit = os::millisecond;
};

class ProgressWithThreads : public testing::Test, Sink {
 protected:
  ProgressWithThreads() {
    progress.add_transport(transport);
    progress.allow_threads();
  }
  // A later wait must get to sleep on the transports, which only one thread at a time may do.
  ~ProgressWithThreads() override {
    EXPECT_TRUE(progress.waits().empty());
    EXPECT_EQ(transport.woken, transport.prepared);
    wait([&, before = transport.woken] { return transport.woken > before; });
    progress.leave();
  }

  void wait(FunctionRef<bool()> done) { progress.wait_until(Awaited({Need::Kind::service}), done); }
  bool is_asleep() const { return transport.prepared > transport.woken; }

  os::SystemScheduler scheduler;
  IdleTransport transport;
  Progress progress{scheduler, *this, os::CpuShare()};

 private:
  void on_message(Link&, const Header&, Bytes) override {}
  std::byte* receive_buffer(Link&, const Header&, Size) override { return nullptr; }
  void on_space(Link&) override {}
  void on_failure(Link&, const Error&) override {}
};

TEST_F(ProgressWithThreads, APollThrows) {
  transport.poll_throws = true;
  EXPECT_THROW(wait([] { return false; }), std::bad_alloc);
}

TEST_F(ProgressWithThreads, ATaskThrows) {
  struct Failing final : Task {
    void run() override { throw std::bad_alloc(); }
  } task;
  progress.schedule(task);
  EXPECT_THROW(wait([] { return false; }), std::bad_alloc);
  EXPECT_FALSE(progress.has_tasks());
}

TEST_F(ProgressWithThreads, ATransportThrowsOnTheWayToSleep) {
  transport.prepare_throws = true;
  EXPECT_THROW(wait([] { return false; }), std::bad_alloc);
}

TEST_F(ProgressWithThreads, AConditionThrowsOnTheWayToSleep) {
  EXPECT_THROW(wait([&] { return is_asleep() ? throw std::bad_alloc() : false; }), std::bad_alloc);
}

TEST_F(ProgressWithThreads, AConditionThrowsInAnotherThread) {
  bool has_thrown = false;
  std::thread other([&] {
    for (bool is_over = false; !is_over; std::this_thread::yield()) {
      progress.enter("MPI_Test", nullptr);
      is_over = has_thrown;
      progress.leave();
    }
  });
  wait([&, waiter = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != waiter && !std::exchange(has_thrown, true)) throw std::bad_alloc();
    return has_thrown;
  });
  const Progress::Unlocked unlocked(progress);
  other.join();
}

// Each thread needs a poll for each of its waits, and leaves at once afterwards, also if it polled for
// others.
TEST_F(ProgressWithThreads, ThreadsTakeOverThePollingFromEachOther) {
  struct Turn final : Task {
    void run() override { ++runs; }
    int runs = 0;
  };
  const auto take_turns = [this](int turns) {
    for (Turn turn; turn.runs < turns;) {
      progress.enter("MPI_Wait", nullptr);
      const int before = turn.runs;
      int looks = before % 8;
      wait([&] {
        if (looks-- == 0) progress.schedule(turn);
        return turn.runs > before;
      });
      EXPECT_EQ(turn.runs, before + 1);
      progress.leave();
    }
  };
  const Progress::Unlocked unlocked(progress);
  std::vector<std::thread> threads;
  for (const int turns : {300, 1000, 3000}) threads.emplace_back(take_turns, turns);
  for (std::thread& thread : threads) thread.join();
}

TEST_F(ProgressWithThreads, TheThreadOnTheTransportsSleepsOnWhenAnothersWaitEnds) {
  const auto start_waiting = [&](auto done) {
    return std::thread([this, done] {
      progress.enter("MPI_Wait", nullptr);
      wait(done);
      progress.leave();
    });
  };
  const auto let_others_run_until = [&](const auto& done) {
    while (!done()) {
      const Progress::Unlocked unlocked(progress);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  };
  bool is_first_done = false, is_second_done = false;
  transport.sleep_limit = 60 * os::second;
  std::thread first = start_waiting([&] { return is_first_done; });
  let_others_run_until([&] { return is_asleep(); });
  // This thread evaluates the condition only once the second sleeps.
  std::thread second = start_waiting(
      [&, own = std::this_thread::get_id()] { return is_second_done |= std::this_thread::get_id() == own; });
  int further_turns = 5;
  let_others_run_until([&] { return is_second_done && further_turns-- == 0; });
  EXPECT_EQ(transport.woken, 0);
  is_first_done = true;
  transport.sleep_limit = os::millisecond;
  const Progress::Unlocked unlocked(progress);
  first.join();
  second.join();
}

}  // namespace
}  // namespace weft
