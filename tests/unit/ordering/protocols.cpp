// Drives each protocol in shared memory until it has used its slots and buffers several times over.
#include <gtest/gtest.h>

#include <deque>
#include <thread>

#include "coll/collectives.hpp"
#include "rma/window.hpp"
#include "unit/ordering/thread_job.hpp"

namespace weft::ordering {
namespace {

using Numbers = std::vector<long>;

Buffer buffer_of(Numbers& numbers, Size count) {
  return {numbers.data(), count, &Datatype::predefined(TypeId::mpi_long)};
}
Buffer buffer_of(Numbers& numbers) { return buffer_of(numbers, std::ssize(numbers)); }

// Mostly piggybacked or inline. The rest are in the ring or a bounce buffer, and some in several steps.
Size count_for(int round) {
  constexpr Size rare[] = {5, 40, 600, 3000};
  return round % 5 != 0 ? 1 + round % 3 / 2 : rare[round / 5 % 4];
}

void send(Process& process, int to, int round) {
  Numbers data(count_for(round), round);
  process.messenger().send({process.world(), to, 0}, buffer_of(data));
}

void receive(Process& process, int from, int round) {
  Numbers data(count_for(round));
  Status status;
  process.messenger().receive({process.world(), from, 0}, buffer_of(data), status);
  EXPECT_EQ(data, Numbers(data.size(), round));
}

// Nothing comes back but the ring's count of freed slots, and now and then credit.
void flood_rank_0(Process& process) {
  Communicator& world = process.world();
  for (int round = 0; round < 1200; ++round) {
    if (world.rank != 0) send(process, 0, round);
    for (int from = 1; from < world.size() && world.rank == 0; ++from) receive(process, from, round);
  }
}

TEST(Ordering, SharedRing) { run_job(3, "private_ring_after=never,large_payload=never", flood_rank_0); }

TEST(Ordering, PrivateRing) { run_job(2, "", flood_rank_0); }

// The sender learns that the ring is empty through a relaxed counter, which orders nothing.
TEST(Ordering, PrivateRingThatStartsAgainAtItsFront) {
  std::atomic<int> received = 0;
  run_job(2, "", [&](Process& process) {
    constexpr int large = 10;
    for (int round = 0; round < 60; ++round) {
      if (process.world().rank == 0) {
        receive(process, 1, large);
        received.fetch_add(1, std::memory_order_relaxed);
      } else {
        while (received.load(std::memory_order_relaxed) < round) std::this_thread::yield();
        send(process, 0, large);
      }
    }
  });
}

TEST(Ordering, PrivateRingsThatChangeHands) {
  run_job(4, "private_ring_memory=300K,private_ring_after=2,ring_review_interval=4", [](Process& process) {
    const int rank = process.world().rank;
    for (int round = 0; round < 600; ++round) {
      const int distance = 1 + round / 40 % 3;
      send(process, (rank + distance) % 4, round);
      receive(process, (rank + 4 - distance) % 4, round);
    }
  });
}

TEST(Ordering, PingPongSlotAndBounceBuffers) {
  run_job(2, "", [](Process& process) {
    const int rank = process.world().rank;
    for (int round = 0; round < 300; ++round) {
      if (rank == 0) send(process, 1, round);
      receive(process, 1 - rank, round);
      if (rank == 1) send(process, 0, round);
    }
  });
}

// The first to wake a rank reads the address that the rank wrote before it slept.
TEST(Ordering, Doorbell) {
  run_job(2, "", [](Process& process) {
    if (process.world().rank == 0) return receive(process, 1, 1);
    while (!process.endpoint().node_memory->doorbell().may_sleep(0)) std::this_thread::yield();
    send(process, 0, 1);
  });
}

// A run of calls of one kind lets a rank get ahead, until it must wait for its slots and buffers.
void run_collectives(Process& process) {
  CollectiveTeam& team = process.world().collectives();
  const int rank = team.rank, ranks = team.size();
  for (int round = 0; round < 6 * 80; ++round) {
    const Size count = round % 40 == 39 ? 20000 : count_for(round);
    Numbers own(count * ranks, round), result(count * ranks);
    const Buffer in = buffer_of(own, count), out = buffer_of(result, count);
    long expected = round;
    switch (round / 80) {
      case 0: coll::run(team, coll::Broadcast{rank == 0 ? in : out, 0}), expected *= rank != 0; break;
      case 1: coll::run(team, coll::Reduce{in, out, OpId::sum, 0}), expected *= rank == 0 ? ranks : 0; break;
      case 2: coll::run(team, coll::Allreduce{in, out, OpId::sum}), expected *= ranks; break;
      case 3: coll::run(team, coll::Allgather{in, out}); break;
      case 4: coll::run(team, coll::Alltoall{in, out}); break;
      default: coll::run(team, coll::Scan{in, out, OpId::sum}), expected *= rank + 1;
    }
    EXPECT_EQ(result[count - 1], expected);
  }
  EXPECT_TRUE(team.segment());
}

constexpr const char* one_l3 = "coll_calls_before_segment=1,coll_ranks_per_l3=8";

TEST(Ordering, SegmentOfTwoRanks) { run_job(2, one_l3, run_collectives); }

TEST(Ordering, SegmentOfThreeRanks) { run_job(3, one_l3, run_collectives); }

TEST(Ordering, SegmentWithATree) {
  run_job(4, "coll_calls_before_segment=1,coll_one_step_max_ranks=2,coll_ranks_per_l3=2,coll_tree_fan_in=2",
          run_collectives);
}

TEST(Ordering, NonblockingCallsInTheSegment) {
  for (const int ranks : {2, 3})
    run_job(ranks, one_l3, [](Process& process) {
      CollectiveTeam& team = process.world().collectives(CollectiveMode::nonblocking);
      std::deque<std::pair<Numbers, RequestPtr>> pending;
      for (int round = 0; round < 400; ++round) {
        auto& [data, request] = pending.emplace_back(Numbers(round % 4 ? 1 : 100, team.rank == 0), nullptr);
        request = round < 300
                      ? coll::start(team, coll::Broadcast{buffer_of(data), 0})
                      : coll::start(team, coll::Allreduce{coll::in_place, buffer_of(data), OpId::sum});
        for (; (round % 10 == 9 || round >= 350) && !pending.empty(); pending.pop_front()) {
          process.progress().wait(*pending.front().second);
          EXPECT_EQ(pending.front().first.back(), 1);
        }
      }
      for (int round = 0; round < 20; ++round) process.progress().wait(*coll::start(team, coll::Barrier{}));
      EXPECT_TRUE(team.segment());
    });
}

// The first counter is guarded by the exclusive lock, and the second by the spinlock of the accumulates.
TEST(Ordering, WindowLocks) {
  run_job(3, "", [](Process& process) {
    constexpr long rounds = 200;
    rma::Windows windows;
    rma::Window window(windows, CommunicatorRef(&process.world()), rma::Flavor::shared, {nullptr, 16, 8},
                       false);
    auto* counters = static_cast<long*>(window.shared_part(0).base);
    const rma::TargetBuffer second{0, 1, 1, &Datatype::predefined(TypeId::mpi_long)};
    for (long round = 0; round < rounds; ++round) {
      window.epochs().lock(0, rma::LockType::exclusive, true);
      ++counters[0];
      window.epochs().unlock(0);
      std::this_thread::yield();
      window.epochs().lock(0, rma::LockType::shared, true);
      EXPECT_GT(counters[0], round);
      window.epochs().unlock(0);
    }
    window.epochs().lock_all(false);  // MPI_MODE_NOCHECK, or the locks would order the accumulates
    for (long round = 0, one = 1, before = 0; round < rounds; ++round)
      window.accesses().fetch_and_op(&one, &before, second, Operation::predefined(OpId::sum));
    window.epochs().unlock_all();
    window.epochs().fence(true);
    EXPECT_EQ(Numbers(counters, counters + 2), Numbers(2, 3 * rounds));
    window.close();
  });
}

}  // namespace
}  // namespace weft::ordering
