// A send that is cancelled while part of its packed prefix waits for the connection, as it can over TCP.
// That needs it to be the first message of its job.
//
// ranks: 2
#include <vector>

#include "mpi/harness.hpp"

namespace {

using test::rank;

TEST(a_strided_message_that_cannot_be_cancelled_arrives_whole) {
  constexpr int count = 250'000;
  int is_cancelled = 0;
  if (rank == 0) {
    std::vector<int> out(2 * count);
    for (int i = 0; i < 2 * count; ++i) out[i] = i / 2;
    MPI_Datatype strided;
    MPI_Type_vector(count, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Request request;
    MPI_Status status;
    MPI_Isend(out.data(), 1, strided, 1, 4, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    MPI_Type_free(&strided);
  }
  MPI_Bcast(&is_cancelled, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank == 0 || is_cancelled) return;
  std::vector<int> in(count);
  MPI_Recv(in.data(), count, MPI_INT, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < count; ++i) CHECK_EQ(in[i], i);
}

}  // namespace
