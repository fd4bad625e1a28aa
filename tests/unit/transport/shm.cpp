#include "transport/shm/shm.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <random>
#include <set>
#include <thread>

#include "transport/shm/link.hpp"
#include "unit/transport/conformance.hpp"

namespace weft::rig {
namespace {

struct ShmRank {
  NodePolicy policy;
  std::unique_ptr<NodeMemory> memory;
};

Subject shm_subject(int ranks_per_core, std::vector<const char*> environment = {}) {
  const auto open = [ranks_per_core](Member& member) {
    std::shared_ptr<void>& file = member.job.fixture;
    if (!file) file = std::make_shared<os::Descriptor>(::memfd_create("weft-test", MFD_CLOEXEC));
    const auto node =
        std::make_shared<ShmRank>(ShmRank{NodePolicy::choose(member.settings(), ranks_per_core), {}});
    node->memory = open_node_memory(member.identity(), node->policy, member.scheduler(),
                                    os::Descriptor(::dup(static_cast<os::Descriptor*>(file.get())->get())));
    member.fixture = node;
    return open_shm(*node->memory, member.settings());
  };
  return {.open = open, .environment = std::move(environment), .notices_death = false};
}

INSTANTIATE_TEST_SUITE_P(Shm, Conformance,
                         testing::Values(shm_subject(1, {"WEFT_NODE_POLICY=zen4",
                                                         "WEFT_NODE_TUNING=far_latency=0"}),
                                         shm_subject(1, {"WEFT_NODE_POLICY=zen5"}), shm_subject(4),
                                         shm_subject(1, {"WEFT_NODE_TUNING=private_ring_memory=300K"})));

TEST(ShmRing, MessagesThatAreTakenAtOnceTouchLittleMemory) {
  Job job(shm_subject(1), 2);
  const auto bytes_in_use = [&] {
    struct stat facts {};
    ::fstat(static_cast<os::Descriptor*>(job.fixture.get())->get(), &facts);
    return facts.st_blocks * 512;
  };
  ASSERT_TRUE(job.deliver(job[0], job[1], 8 * KiB));
  const Size before = bytes_in_use();
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(job[0], job[1], 8 * KiB));
  EXPECT_LE(bytes_in_use() - before, 64 * KiB);
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(job[0].send(job[1], 16), Sent::yes);
    ASSERT_TRUE(job.deliver(job[0], job[1], 8 * KiB));
  }
  EXPECT_LE(bytes_in_use() - before, 64 * KiB) << "a short message that is unread does not count";
}

// The writer cannot start its byte array again while it has no slot in which to say so.
TEST(ShmRing, APayloadBehindAFullRingOfShortMessagesArrives) {
  Job job(shm_subject(1), 2);
  for (int i = 0; i < 20; ++i) {
    ASSERT_TRUE(job.deliver(job[0], job[1], 40 * KiB));
    while (job[0].send(job[1], 16) == Sent::yes) continue;
    ASSERT_EQ(job[0].send(job[1], 200 * KiB), Sent::full);
    ASSERT_TRUE(job.deliver(job[0], job[1], 200 * KiB));
  }
}

TEST(ShmLayout, OnlyTheSharedRingsGrowWithTheRanks) {
  const NodePolicy policy;
  for (int ranks = 1; ranks <= shm::most_local_ranks; ++ranks)
    ASSERT_LE(shm::AreaLayout(nullptr, ranks, policy).size(), policy.private_ring_memory + ranks * 600 * KiB);
  EXPECT_EQ(shm::AreaLayout(nullptr, 16, policy).private_capacity(), shm::shared_capacity);
  EXPECT_GE(shm::AreaLayout(nullptr, 192, policy).private_rings(), 26) << "the neighbours in a cube";
}

bool has_private_ring(Member& from, Member& to) {
  return static_cast<shm::ShmLink&>(from.link(to)).has_private_ring();
}

// Ranks 1 to 32 have all of rank 0's private rings, and the six others have none.
class ShmRingsTaken : public testing::Test {
 protected:
  static constexpr int first_late = 33, ranks = 39;

  ShmRingsTaken() { exchange(1, ranks, 20); }

  void exchange(int first, int end, int rounds) {
    for (int round = 0; round < rounds; ++round)
      for (int rank = first; rank < end; ++rank) ASSERT_TRUE(job.deliver(job[rank], job[0]));
    for (const auto& member : job.members) member->transport->poll(*member);
  }
  int rings_of(int first, int end) {
    int count = 0;
    for (int rank = first; rank < end; ++rank) count += has_private_ring(job[rank], job[0]);
    return count;
  }

  Job job{shm_subject(1), ranks};
};

TEST_F(ShmRingsTaken, TheyGoToThePeersThatAreBusyNow) {
  ASSERT_EQ(rings_of(1, first_late), 32);
  exchange(first_late, ranks, 200);
  EXPECT_EQ(rings_of(first_late, ranks), 6);
}

TEST_F(ShmRingsTaken, ARareMessageDoesNotKeepOne) {
  for (int round = 0; round < 30; ++round) {
    exchange(1, first_late, 1);
    exchange(first_late, ranks, 10);
  }
  EXPECT_EQ(rings_of(first_late, ranks), 6);
}

TEST_F(ShmRingsTaken, EquallyBusyPeersKeepThem) {
  for (int round = 0; round < 200; ++round) {
    exchange(1, ranks, 1);
    ASSERT_EQ(rings_of(1, first_late), 32);
  }
}

TEST_F(ShmRingsTaken, PeersThatNeverAnswerDoNotStopTheOthers) {
  for (int rank = 2; rank < first_late; ++rank) job[rank].transport.reset();
  for (int i = 0; i < 40 * 64; ++i) ASSERT_TRUE(job.deliver(job[first_late], job[0]));
  EXPECT_TRUE(has_private_ring(job[first_late], job[0]));
}

// Each rank has one small private ring and one bounce buffer, and recalls the ring at the first chance.
class ShmHandOver : public testing::TestWithParam<int> {
 protected:
  static constexpr int ranks = 4;

  // One rank's part of the traffic: bursts to a peer that changes now and then.
  struct Sender {
    void step() {
      if (random() % 40 == 0) peer = (self.id().rank + 1 + random() % (ranks - 1)) % ranks;
      if (random() % 3 == 0) self.transport->poll(self);
      if (random() % 30 == 0) self.give_back_payloads();
      self.offers_receive_buffer = random() % 2;
      self.keeps_payloads = random() % 2;
      Member& to = self.job[peer];
      if (self.peer(to).is_full) return;
      const Size most = random() % 60 == 0 ? 40 * KiB : random() % 8 == 0 ? 16 * KiB : 48;
      const Size size = random() % most;
      const bool was_private = has_private_ring(self, to);
      random() % 4 == 0 ? self.send_in_place(to, size) : self.send(to, size);
      rings_claimed += !was_private && has_private_ring(self, to);
    }

    Member& self;
    std::mt19937 random;
    int peer = (self.id().rank + 1) % ranks;
    int rings_claimed = 0;
  };

  ShmHandOver() {
    for (int rank = 0; rank < ranks; ++rank)
      senders.push_back({job[rank], std::mt19937(GetParam() * ranks + rank)});
  }

  // The rig checks the order and the bytes of each message.
  void expect_all_to_arrive() {
    for (const auto& from : job.members)
      for (const auto& to : job.members)
        ASSERT_TRUE(job.run_until(
            [&] { return to->peer(*from).received == from->peer(*to).sent && !from->peer(*to).is_full; }));
    for (const auto& member : job.members) member->give_back_payloads();
  }

  Job job{shm_subject(
              1, {"WEFT_NODE_TUNING=private_ring_memory=300K,private_ring_after=2,ring_review_interval=4"}),
          ranks};
  std::vector<Sender> senders;
};
INSTANTIATE_TEST_SUITE_P(Seeds, ShmHandOver, testing::Range(0, 6));

TEST_P(ShmHandOver, LosesAndReordersNothingInAnyOrderOfSteps) {
  std::mt19937 random(GetParam());
  for (int turn = 0; turn < 1500 && !HasFailure(); ++turn) {
    Sender& sender = senders[random() % ranks];
    for (int steps = random() % 100 == 0 ? 400 : random() % 8; steps > 0; --steps) sender.step();
  }
  expect_all_to_arrive();
  for (const Sender& sender : senders) EXPECT_GT(sender.rings_claimed, 10);
}

TEST_P(ShmHandOver, LosesAndReordersNothingBetweenThreads) {
  std::vector<std::thread> threads;
  for (Sender& sender : senders)
    threads.emplace_back([&sender] {
      for (int step = 0; step < 5000 && !HasFailure(); ++step) {
        sender.step();
        if (sender.random() % 50 == 0) std::this_thread::yield();
      }
    });
  for (std::thread& thread : threads) thread.join();
  expect_all_to_arrive();
}

class ShmBounceBuffers : public testing::Test {
 protected:
  static constexpr Size size = 4 * KiB;

  ShmBounceBuffers() {
    for (Member* member : {&a, &b}) member->offers_receive_buffer = false;
    b.keeps_payloads = true;
  }

  Job job{shm_subject(1), 2};
  Member& a = job[0];
  Member& b = job[1];
};

TEST_F(ShmBounceBuffers, NoneIsSpentOnTrafficThatGoesOneWay) {
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(a, b, size));
  EXPECT_TRUE(b.kept.empty());
}

TEST_F(ShmBounceBuffers, OneCarriesEveryMessageOfAPingPong) {
  std::set<const std::byte*> places;
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(job.deliver(a, b, size));
    if (i >= 50) {
      ASSERT_EQ(b.kept.size(), 1U);
      places.insert(b.kept[0].payload.data());
    }
    b.give_back_payloads();
    ASSERT_TRUE(job.deliver(b, a, size));
  }
  EXPECT_EQ(places.size(), 1U);
}

TEST_F(ShmBounceBuffers, TrafficGoesOnWhileAllAreKept) {
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(a, b, size) && job.deliver(b, a, size));
  EXPECT_GT(b.kept.size(), 1U);
  EXPECT_LT(b.kept.size(), 50U);
  b.give_back_payloads();
}

}  // namespace
}  // namespace weft::rig
