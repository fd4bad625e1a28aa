// The program and the progress thread meet at every stage of a transfer. The thread looks every few
// microseconds, and the program computes for seeded random times between its calls.
// ranks: 2 3
// labels: threads
#include <cstdlib>
#include <random>

#include "mpi/progress/computing.hpp"

namespace {

using test::rank;
using test::size;

const test::ThreadLevel level(MPI_THREAD_SERIALIZED);
const int is_set = ::setenv("WEFT_PROGRESS_DELAY", "10", 1);

class Round {
 public:
  explicit Round(unsigned seed) : common_(seed), own_(seed * 64 + rank + 1) {}

  void run() {
    for (int i = 0, operations = 1 + pick(common_, 4); i < operations; ++i) {
      pick(common_, 3) == 0 ? start_reduction() : start_transfer(i);
      compute();
    }
    for (int is_done = 0; !is_done; compute()) {
      const int count = static_cast<int>(requests_.size());
      is_done = pick(own_, 3) == 0;
      is_done ? MPI_Waitall(count, requests_.data(), MPI_STATUSES_IGNORE)
              : MPI_Testall(count, requests_.data(), &is_done, MPI_STATUSES_IGNORE);
    }
    for (const Operation& operation : operations_) CHECK(operation.in == operation.expected);
  }

 private:
  struct Operation {
    std::vector<int> out, in, expected;
  };

  static int pick(std::mt19937& random, int choices) { return static_cast<int>(random() % choices); }
  int pick_count() { return 1 + pick(common_, 1 << (4 + pick(common_, 14))); }

  void compute() {
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::microseconds(pick(own_, 1 << pick(own_, 9)));
    while (std::chrono::steady_clock::now() < end) continue;
  }

  // Round the ring. A strided message is every other int, at both ends.
  void start_transfer(int tag) {
    const int count = pick_count(), stride = 1 + pick(common_, 2), previous = (rank + size - 1) % size;
    Operation& added = operations_.emplace_back(Operation{
        numbers(count * stride, rank), numbers(count * stride, previous), numbers(count * stride, previous)});
    for (std::size_t i = 0; i < added.in.size(); i += stride) added.in[i] = -1;
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    const bool receives_first = pick(own_, 2) == 0;
    for (const bool receives : {receives_first, !receives_first}) {
      MPI_Request* request = &requests_.emplace_back();
      if (receives)
        MPI_Irecv(added.in.data(), 1, type, previous, tag, MPI_COMM_WORLD, request);
      else
        (pick(own_, 4) ? MPI_Isend : MPI_Issend)(added.out.data(), 1, type, (rank + 1) % size, tag,
                                                 MPI_COMM_WORLD, request);
      compute();
    }
    MPI_Type_free(&type);
  }

  void start_reduction() {
    const int count = pick_count();
    Operation& added =
        operations_.emplace_back(Operation{numbers(count, rank), std::vector<int>(count), sums(count)});
    MPI_Iallreduce(added.out.data(), added.in.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                   &requests_.emplace_back());
  }

  std::mt19937 common_, own_;  // the first gives all ranks the same numbers
  std::vector<Operation> operations_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

TEST(random_rounds) {
  CHECK_EQ(is_set, 0);
  for (unsigned seed = 1; seed <= 150; ++seed) Round(seed).run();
}

// The lock is biased towards one thread only.
TEST(rounds_on_other_threads) {
  for (unsigned seed = 1000; seed < 1030; seed += 2) {
    std::thread([seed] { Round(seed).run(); }).join();
    Round(seed + 1).run();
  }
}

// Either the cancel succeeds and the next message is received, or it fails and its own is.
TEST(cancels) {
  std::mt19937 random(rank);
  const auto pause = [&] { std::this_thread::sleep_for(std::chrono::microseconds(random() % 100)); };
  const std::vector<int> first = numbers(50000, 1), second = numbers(50000, 2);
  for (int tag = 0; tag < 40 && rank < 2; ++tag) {
    std::vector<int> in(first.size());
    MPI_Request request;
    MPI_Status status;
    int is_cancelled = 0;
    pause();
    if (rank == 0) {
      MPI_Isend(first.data(), 50000, MPI_INT, 1, tag, MPI_COMM_WORLD, &request);
      pause();
      MPI_Cancel(&request);
      MPI_Wait(&request, &status);
      MPI_Test_cancelled(&status, &is_cancelled);
      if (is_cancelled) MPI_Send(second.data(), 50000, MPI_INT, 1, tag, MPI_COMM_WORLD);
      MPI_Send(&is_cancelled, 1, MPI_INT, 1, 1000, MPI_COMM_WORLD);
    } else {
      MPI_Irecv(in.data(), 50000, MPI_INT, 0, tag, MPI_COMM_WORLD, &request);
      pause();
      MPI_Wait(&request, &status);
      MPI_Recv(&is_cancelled, 1, MPI_INT, 0, 1000, MPI_COMM_WORLD, &status);
      CHECK(in == (is_cancelled ? second : first));
    }
  }
}
