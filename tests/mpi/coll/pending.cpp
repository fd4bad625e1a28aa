// Nonblocking and persistent collectives on a communicator that has been used enough to have shared memory:
// many at once, mixed with blocking ones, and completed in any order. TEST_SEED=n gives other calls.
//
// ranks: 2 3 8
#include <algorithm>
#include <cstdlib>
#include <deque>
#include <random>

#include "common.hpp"

namespace {

using test::rank;
using test::size;

enum Kind { barrier, bcast, reduce, allreduce, gather, scatter, allgather, alltoall, scan, slices, kinds };

// One collective with its buffers. Its data depends on `round`.
struct Call {
  void fill(int round) {
    salt = round;
    in.assign(static_cast<std::size_t>(count) * size, -1);
    out.resize(in.size());
    for (int i = 0; i < count * size; ++i) out[i] = value(rank, i);
    if (kind == bcast && rank == root) in = out;
  }

#define START(Name, Iname, ...)                                     \
  (form == Form::blocking      ? MPI_##Name(__VA_ARGS__)            \
   : form == Form::nonblocking ? MPI_##Iname(__VA_ARGS__, &request) \
                               : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request))
  int make(Form form, MPI_Comm comm) {
    int *from = out.data(), *to = in.data();
    switch (kind) {
      case bcast: return START(Bcast, Ibcast, to, count, MPI_INT, root, comm);
      case reduce: return START(Reduce, Ireduce, from, to, count, MPI_INT, MPI_SUM, root, comm);
      case allreduce: return START(Allreduce, Iallreduce, from, to, count, MPI_INT, MPI_SUM, comm);
      case gather: return START(Gather, Igather, from, count, MPI_INT, to, count, MPI_INT, root, comm);
      case scatter: return START(Scatter, Iscatter, from, count, MPI_INT, to, count, MPI_INT, root, comm);
      case allgather: return START(Allgather, Iallgather, from, count, MPI_INT, to, count, MPI_INT, comm);
      case alltoall: return START(Alltoall, Ialltoall, from, count, MPI_INT, to, count, MPI_INT, comm);
      case scan: return START(Scan, Iscan, from, to, count, MPI_INT, MPI_SUM, comm);
      case slices:
        return START(Reduce_scatter_block, Ireduce_scatter_block, from, to, count, MPI_INT, MPI_SUM, comm);
      default: return START(Barrier, Ibarrier, comm);
    }
  }

  void wait_and_check() {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (kind == barrier || (rank != root && (kind == reduce || kind == gather))) return;
    const bool has_blocks = kind == gather || kind == allgather || kind == alltoall;
    const int own_first = kind == scatter || kind == alltoall || kind == slices ? rank * count : 0;
    for (int i = 0; i < count * (has_blocks ? size : 1); ++i) {
      const int index = own_first + i % count;
      CHECK_EQ(in[i], has_blocks                         ? value(i / count, index)
                      : kind == bcast || kind == scatter ? value(root, index)
                                                         : sum(kind == scan ? rank + 1 : size, index));
    }
  }

  int value(int owner, int index) const { return stamp(owner) + index + 7 * salt; }
  int sum(int ranks, int index) const { return ranks * value(0, index) + stamp(ranks * (ranks - 1) / 2); }

  Kind kind;
  int count, root;
  int salt = 0;
  std::vector<int> out = {}, in = {};
  MPI_Request request = MPI_REQUEST_NULL;
};

unsigned seed() {
  const char* given = std::getenv("TEST_SEED");
  return given ? static_cast<unsigned>(std::strtoul(given, nullptr, 10)) : 1;
}

// Mostly short, and now and then too long for one step.
Call random_call(std::mt19937& dice) {
  const int counts[] = {1, 1, 1, 14, 15, 15, 100, 100, 1000, 1100, 17000};
  return {static_cast<Kind>(dice() % kinds), counts[dice() % std::size(counts)],
          static_cast<int>(dice() % size)};
}

std::vector<Call*> shuffled(std::deque<Call>& calls, std::mt19937& dice) {
  std::vector<Call*> order;
  order.reserve(calls.size());
  for (Call& call : calls) order.push_back(&call);
  std::shuffle(order.begin(), order.end(), dice);
  return order;
}

MPI_Comm new_communicator() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

}  // namespace

// The segment is set up while the first round's calls are pending.
TEST(any_calls_in_any_order_of_completion) {
  std::mt19937 alike(seed()), own(seed() + rank + 1);
  MPI_Comm comm = new_communicator();
  for (int round = 0; round < 6; ++round) {
    std::deque<Call> calls;
    for (int i = 0; i < 40; ++i) {
      Call& call = calls.emplace_back(random_call(alike));
      call.fill(round + i);
      call.make(alike() % 5 == 0 ? Form::blocking : Form::nonblocking, comm);
    }
    if (round == 5) MPI_Comm_free(&comm);
    for (Call* call : shuffled(calls, own)) call->wait_and_check();
  }
}

// Between two ranks a long allreduce takes several steps, and the calls behind it wait for their turn.
TEST(long_allreduces_among_short_calls) {
  std::mt19937 alike(seed()), own(seed() + rank + 1);
  MPI_Comm comm = new_communicator();
  for (int round = 0; round < (size == 2 ? 12 : 1); ++round) {
    std::deque<Call> calls;
    for (int i = 0; i < 12; ++i) {
      const Call long_call{allreduce, static_cast<int>(8193 + alike() % 150'000), 0};
      Call& call = calls.emplace_back(alike() % 3 == 0 ? long_call : random_call(alike));
      call.fill(round + i);
      call.make(Form::nonblocking, comm);
    }
    for (Call* call : shuffled(calls, own)) call->wait_and_check();
  }
  MPI_Comm_free(&comm);
}

// Rank 0 starts more than its control slots and its data buffers hold, before any other rank starts one.
TEST(starting_never_waits) {
  MPI_Comm comm = new_communicator();
  for (const Kind kind : {allreduce, bcast, reduce}) {
    for (const int count : {1, 4000}) {
      std::deque<Call> calls;
      if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
      for (int i = 0; i < 100; ++i) {
        Call& call = calls.emplace_back(Call{kind, count, kind == bcast ? 0 : 1});
        call.fill(i);
        call.make(Form::nonblocking, comm);
      }
      if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
      for (; !calls.empty(); calls.pop_back()) calls.back().wait_and_check();
    }
  }
  MPI_Comm_free(&comm);
}

TEST(persistent_calls_started_in_any_order) {
  std::mt19937 alike(seed()), own(seed() + rank + 1);
  // With two ranks, there are more requests than may have a segment.
  const int number = size == 2 ? 100 : 2 * kinds;
  std::deque<Call> calls;
  for (int i = 0; i < number; ++i) {
    Call& call = calls.emplace_back(random_call(alike));
    call.kind = static_cast<Kind>(i % kinds);
    call.fill(0);
    call.make(Form::persistent, MPI_COMM_WORLD);
  }
  for (int round = 0; round < 19; ++round) {
    for (Call* call : shuffled(calls, own)) {
      call->fill(round);
      MPI_Start(&call->request);
    }
    for (Call* call : shuffled(calls, own)) call->wait_and_check();
  }
  for (Call& call : calls) MPI_Request_free(&call.request);
}
