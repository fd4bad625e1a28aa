// Collectives that go through shared memory complete although a rank makes no further MPI call.
// ranks: 2 3
// labels: threads
#include "mpi/progress/computing.hpp"

using test::rank;
using test::size;

// The segment is set up during the third round. The other ranks start late, so that the busy rank's calls are
// all pending when it leaves MPI.
TEST(several_at_once) {
  prepare_to_compute();
  for (int round = 0; round < 12; ++round) {
    const int busy = round % size, count = round % 3 == 2 ? 40000 : round % 3 * 100 + 1;
    const std::vector<int> own = numbers(count, rank);
    std::vector<int> total(count), at_root(count), spread = own, all(own.size() * size);
    std::vector<MPI_Request> requests(6);
    if (rank != busy) std::this_thread::sleep_for(std::chrono::milliseconds(round));
    MPI_Ibarrier(MPI_COMM_WORLD, requests.data());
    MPI_Iallreduce(own.data(), total.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    MPI_Ireduce(own.data(), at_root.data(), count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Ibcast(spread.data(), count, MPI_INT, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Iallgather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, MPI_COMM_WORLD, &requests[4]);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[5]);
    complete_while_computing(busy, requests);
    CHECK(total == sums(count) && spread == numbers(count, 1) && (rank != 0 || at_root == total));
    CHECK_EQ(all.back(), numbers(count, size - 1).back());
  }
}

TEST(behind_a_users_operation) {
  prepare_to_compute();
  const UserSum sum;
  for (int round = 0; round < 20; ++round) {
    int by_user = 1, predefined = 1;
    MPI_Request first, second;
    if (rank != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    MPI_Iallreduce(MPI_IN_PLACE, &by_user, 1, MPI_INT, sum.op, MPI_COMM_WORLD, &first);
    MPI_Iallreduce(MPI_IN_PLACE, &predefined, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &second);
    complete_while_computing(0, {second});
    MPI_Wait(&first, MPI_STATUS_IGNORE);
    CHECK(by_user == size && predefined == size && !UserSum::has_run_elsewhere);
  }
}
