// A user's operation that throws, and a block that is cut off: the call fails where its result is affected,
// no rank gets wrong data, and the communicator stays usable.
//
// ranks: 2 3
#include <cstring>
#include <stdexcept>
#include <vector>

#include "common.hpp"

namespace {

bool throws = false;

void add(void* in, void* inout, int* count, MPI_Datatype*) {
  if (throws && *count % 2 == 0) throw 7;
  if (throws) throw std::runtime_error("no sum today");
  for (int i = 0; i < *count; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
}

MPI_Comm used_communicator(int uses) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (int i = 0; i < uses; ++i) MPI_Barrier(comm);
  return comm;
}

void check_usable(MPI_Comm comm) {
  int sum = 1;
  CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
  CHECK_EQ(sum, test::size);
}

}  // namespace

TEST(an_operation_that_throws_gives_no_rank_wrong_data) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(add, 1, &op);
  for (const int count : {1, 100, 40000}) {
    for (int call = 0; call < 8; ++call) {
      MPI_Comm comm = used_communicator(call < 4 ? 0 : 20);
      const std::vector<int> ones(count * test::size, 1);
      std::vector<int> result(count);
      const int last = test::size - 1, which = call % 4;
      throws = test::rank == (which == 3 ? 1 : 0);
      const int error = which == 0   ? MPI_Allreduce(ones.data(), result.data(), count, MPI_INT, op, comm)
                        : which == 1 ? MPI_Reduce(ones.data(), result.data(), count, MPI_INT, op, last, comm)
                        : which == 2
                            ? MPI_Reduce_scatter_block(ones.data(), result.data(), count, MPI_INT, op, comm)
                            : MPI_Scan(ones.data(), result.data(), count, MPI_INT, op, comm);
      if (throws && which != 1) CHECK_ERROR(error, MPI_ERR_OTHER);
      if (error == MPI_SUCCESS && (which != 1 || test::rank == last))
        CHECK(result == std::vector<int>(count, which == 3 ? test::rank + 1 : test::size));
      check_usable(comm);
      MPI_Comm_free(&comm);
    }
  }
  MPI_Op_free(&op);
}

TEST(the_exception_belongs_to_its_own_request) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(add, 1, &op);
  MPI_Comm comm = used_communicator(0);
  throws = test::rank == 0;
  int value = 1, is_done = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  // Rank 0 starts first, so its operation runs inside one of the later barriers.
  if (test::rank != 0) MPI_Barrier(MPI_COMM_WORLD);
  CHECK_ERROR(MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm, &request), MPI_SUCCESS);
  if (test::rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < 8; ++i) MPI_Barrier(MPI_COMM_WORLD);
  int error = MPI_SUCCESS;
  while (!is_done && error == MPI_SUCCESS) error = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  if (throws) {
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(error, text, &length);
    CHECK(std::strstr(text, "no sum today"));
  }
  CHECK(error != MPI_SUCCESS || value == test::size);
  check_usable(comm);
  MPI_Comm_free(&comm);
  MPI_Op_free(&op);
}

TEST(a_broadcast_that_is_cut_off_leaves_shared_memory_in_step) {
  MPI_Comm comm = used_communicator(20);
  std::vector<int> data(50000, test::rank);
  const bool is_short = test::rank == 1;
  CHECK_ERROR(MPI_Bcast(data.data(), is_short ? 10 : 50000, MPI_INT, 0, comm),
              is_short ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
  CHECK_EQ(data[10], is_short ? 1 : 0);
  check_usable(comm);
  MPI_Comm_free(&comm);
}
