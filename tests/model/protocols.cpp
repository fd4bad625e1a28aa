// The protocols whose correctness depends on the order of loads and stores to different atomics.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>

#include <deque>

#include "model/checker.hpp"
#include "node/memory.hpp"
#include "p2p/process_lock.hpp"
#include "transport/shm/shm.hpp"

namespace weft {
namespace {

template <class Concrete>
std::unique_ptr<model::Scenario> make() {
  return std::make_unique<Concrete>();
}

template <std::memory_order order>
struct Publication final : model::Scenario {
  void run(int thread) override {
    if (thread == 0) {
      data.store(1, std::memory_order_relaxed);
      is_ready.store(true, order);
    } else if (is_ready.load(std::memory_order_acquire)) {
      model::require(data.load(std::memory_order_relaxed) == 1, "the data comes before its flag");
    }
  }

  std::atomic<int> data;
  std::atomic<bool> is_ready;
};

TEST(Model, FindsAReorderingThatX86Hides) {
  EXPECT_FALSE(model::holds(make<Publication<std::memory_order_relaxed>>, 200, true));
  EXPECT_TRUE(model::holds(make<Publication<std::memory_order_release>>, 200));
}

// Ranks 0 and 1 send to each other, and rank 2 to rank 0. Each begins in the shared ring and moves to a
// private one, where a message takes a slot of the ring or the ping-pong slot, or is piggybacked.
class Rings final : public model::Scenario {
 public:
  Rings() {
    policy_.private_ring_after = 2;
    const os::Descriptor file(::memfd_create("weft-test", MFD_CLOEXEC));
    for (int rank = 0; rank < 3; ++rank) ranks_.emplace_back(*this, rank, os::Descriptor(::dup(file.get())));
  }

  void run(int thread) override {
    Rank& self = ranks_[thread];
    Link& link = *self.transport->connect({JobId{7}, thread == 0 ? 1 : 0});
    for (std::uint64_t number = 0; number < count; ++number) {
      model::note_write(&sent_[thread][number]);
      const Bytes payload(payload_.data(), size_of(number));
      model::require(link.try_send({{0, number, 0}}, payload) == Sent::yes, "the ring has space");
      if (number % 3 == 0) self.transport->poll(self);
    }
    while (self.received[0] + self.received[1] + self.received[2] < (2 - thread) * count)
      if (!self.transport->poll(self)) model::yield();
  }

 private:
  static constexpr std::uint64_t count = 12;
  static std::size_t size_of(std::uint64_t number) { return number == 9 ? 9000 : 8; }

  struct Rank final : Sink {
    Rank(Rings& all, int rank, os::Descriptor file)
        : job(all),
          identity{.self = {JobId{7}, rank}, .size = 3, .placement = Placement(3, {{0, 1, 3}})},
          memory(open_node_memory(identity, job.policy_, job.clock_, std::move(file))),
          transport(open_shm(*memory, settings)) {}
    virtual ~Rank() = default;

    void on_message(Link& from, const Header& header, Bytes payload) override {
      const std::uint64_t number = received[from.peer.rank]++;
      model::require(header.words[1] == number && payload.size() == size_of(number),
                     "messages keep their order");
      model::note_read(&job.sent_[from.peer.rank][number]);
    }
    std::byte* receive_buffer(Link&, const Header&, Size) override { return nullptr; }
    void on_space(Link&) override {}
    void on_failure(Link&, const Error&) override { model::require(false, "no link fails"); }

    Rings& job;
    Identity identity;
    std::unique_ptr<NodeMemory> memory;
    std::unique_ptr<Transport> transport;
    std::uint64_t received[3] = {};
  };

  static inline const char* const no_variables[] = {nullptr};
  static inline const Settings settings = Settings::read(no_variables);

  NodePolicy policy_;
  os::SystemScheduler clock_;
  std::array<std::byte, 9000> payload_{};
  char sent_[3][count] = {};  // stands for each message's bytes
  std::deque<Rank> ranks_;
};

TEST(Model, RingsKeepTheOrderOfMessages) { EXPECT_TRUE(model::holds(make<Rings>, 1000)); }

// Threads 1 and 2 each send two messages to thread 0, which sleeps whenever it sees none.
class Wakeups final : public model::Scenario, os::Scheduler {
 public:
  void run(int thread) override {
    if (thread == 0) return receive();
    for (int number = 1; number <= 2; ++number) {
      sent_[thread].store(number, std::memory_order_release);
      bells_[thread].ring_if_asleep(records_[0]);
    }
    ++finished_senders_;
  }

 private:
  void receive() {
    for (int seen = 0; seen < 4; bells_[0].drain()) {
      Wakeup wakeup{{}, os::second};
      bells_[0].listen(wakeup);
      const int sent = sent_[1].load(std::memory_order_acquire) + sent_[2].load(std::memory_order_acquire);
      if (std::exchange(seen, sent) == sent) sleep(wakeup.descriptors, wakeup.limit);
    }
  }

  // Time passes only in a short sleep.
  os::Nanoseconds now() const override { return now_; }
  void yield() override { model::yield(); }
  void sleep(std::span<const int> descriptors, os::Nanoseconds limit) override {
    if (limit < os::second) {
      now_ += limit;
      return model::fence_all_threads();
    }
    for (pollfd socket{descriptors[0], POLLIN}; ::poll(&socket, 1, 0) == 0; yield())
      model::require(finished_senders_ < 2, "a long sleep ends in a wake-up");
  }

  Doorbell::Record records_[3] = {};
  Doorbell bells_[3] = {{records_, 0, *this}, {records_, 1, *this}, {records_, 2, *this}};
  os::Nanoseconds now_ = 0;
  std::atomic<int> sent_[3];
  int finished_senders_ = 0;
};

TEST(Model, ADoorbellLosesNoWakeupBeyondTheShortSleep) { EXPECT_TRUE(model::holds(make<Wakeups>, 4000)); }

// Thread 0 has the bias and thread 1 is the progress thread. Thread 2, if asked to, takes the bias away for
// good.
template <bool forbids>
class BiasedLock final : public model::Scenario {
 public:
  void run(int thread) override {
    for (int round = 0; round < 4 && thread == 0; ++round) call();
    for (int round = 0; round < 4 && thread == 1; ++round) {
      if (!lock_.try_lock_against_bias()) continue;
      work();
      lock_.unlock_mutex();
    }
    if (thread != 2 || !forbids) return;
    while (calls_ == 0) model::yield();
    lock_.forbid_bias();
    work();
    lock_.unlock_mutex();
  }

 private:
  void call() {
    if (!lock_.try_lock_biased()) lock_.lock_mutex();
    work();
    if (!lock_.try_unlock_biased()) {
      lock_.allow_bias(os::this_thread_id());
      lock_.restore_bias();
      lock_.unlock_mutex();
    }
    ++calls_;
  }

  void work() {
    model::require(!std::exchange(is_inside_, true), "one thread is inside at a time");
    model::note_write(this);
    model::yield();
    is_inside_ = false;
  }

  ProcessLock lock_;
  bool is_inside_ = false;
  int calls_ = 0;
};

TEST(Model, TheBiasedLockExcludes) {
  EXPECT_TRUE(model::holds(make<BiasedLock<false>>, 2000));
  EXPECT_TRUE(model::holds(make<BiasedLock<true>>, 500));
}

}  // namespace
}  // namespace weft
