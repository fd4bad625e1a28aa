// With MPI_THREAD_MULTIPLE, the progress thread may call the user's operation.
// ranks: 2
// labels: threads
#include "mpi/progress/computing.hpp"

const test::ThreadLevel level(MPI_THREAD_MULTIPLE);

TEST(a_users_operation_runs_while_the_program_computes) {
  constexpr int count = 100000;
  prepare_to_compute();
  const UserSum sum;
  const std::vector<int> own = numbers(count, test::rank);
  for (int busy = 0; busy < test::size; ++busy) {
    std::vector<int> total(count);
    MPI_Request request;
    MPI_Iallreduce(own.data(), total.data(), count, MPI_INT, sum.op, MPI_COMM_WORLD, &request);
    complete_while_computing(busy, {request});
    CHECK(total == sums(count));
  }
}
