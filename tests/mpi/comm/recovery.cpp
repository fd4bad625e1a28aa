// The calls for fault tolerance while nobody dies. tests/tools/test_fault_tolerance.py has the deaths.
//
// ranks: 1 2 6
// labels: threads
#include <mpi-ext.h>

#include <thread>
#include <vector>

#include "../harness.hpp"

namespace {

const test::ThreadLevel level(MPI_THREAD_MULTIPLE);

MPI_Comm duplicate() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return comm;
}

void check_complete(MPI_Comm comm) {
  int members = 1;
  CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
  CHECK_EQ(members, test::size);
}

}  // namespace

TEST(agreements_give_the_and_of_all_flags_and_may_overlap) {
  int flags[3] = {~(1 << test::rank), 5, test::rank == 0 ? 6 : 3};
  MPI_Request requests[2];
  MPIX_Comm_iagree(MPI_COMM_WORLD, &flags[0], &requests[0]);
  MPIX_Comm_iagree(MPI_COMM_WORLD, &flags[1], &requests[1]);
  MPIX_Comm_agree(MPI_COMM_WORLD, &flags[2]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  CHECK_EQ(flags[0], -(1 << test::size));
  CHECK_EQ(flags[1], 5);
  CHECK_EQ(flags[2], test::size == 1 ? 6 : 2);
}

TEST(each_side_of_an_intercommunicator_gets_the_flags_of_the_other) {
  if (test::size == 1) return;
  const int side = test::rank % 2;
  MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL, shrunk = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &inter);
  MPIX_Comm_shrink(inter, &shrunk);
  int flag = 10 + side, result = 0;
  MPIX_Comm_agree(shrunk, &flag);
  CHECK_EQ(flag, 11 - side);
  MPI_Comm_compare(inter, shrunk, &result);
  CHECK_EQ(result, MPI_CONGRUENT);
  for (MPI_Comm* comm : {&half, &inter, &shrunk}) MPI_Comm_free(comm);
}

TEST(nobody_has_failed) {
  MPI_Group failed = MPI_GROUP_NULL, acknowledged = MPI_GROUP_NULL;
  int count = -1;
  MPIX_Comm_ack_failed(MPI_COMM_WORLD, test::size, &count);
  CHECK_EQ(count, 0);
  MPIX_Comm_failure_ack(MPI_COMM_WORLD);
  MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
  MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, &acknowledged);
  CHECK(failed == MPI_GROUP_EMPTY && acknowledged == MPI_GROUP_EMPTY);
}

TEST(a_revocation_ends_what_waits_on_that_communicator_only) {
  for (const int barriers : {0, 50}) {
    MPI_Comm comm = duplicate(), shrunk = MPI_COMM_NULL;
    for (int i = 0; i < barriers; ++i) MPI_Barrier(comm);
    std::vector<char> large(1 << 20);
    MPI_Request requests[2];
    int is_revoked = 1;
    MPI_Irecv(&is_revoked, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[0]);
    MPI_Issend(large.data(), 1 << 20, MPI_CHAR, (test::rank + 1) % test::size, 2, comm, &requests[1]);
    MPIX_Comm_is_revoked(comm, &is_revoked);
    CHECK(!is_revoked);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test::rank == test::size - 1) MPIX_Comm_revoke(comm);
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    for (MPI_Request& request : requests)
      CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Send(&barriers, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(comm, &is_revoked);
    CHECK(is_revoked);
    check_complete(MPI_COMM_WORLD);
    MPIX_Comm_ishrink(comm, &shrunk, &requests[0]);
    CHECK_ERROR(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    check_complete(shrunk);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&shrunk);
  }
}

TEST(threads_revoke_and_shrink_their_own_communicators) {
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 3; ++thread)
    threads.emplace_back([thread, comm = duplicate()]() mutable {
      for (int round = 0; round < 15; ++round) {
        for (int calls = 0; MPI_Barrier(comm) == MPI_SUCCESS; ++calls)
          if (calls == round && test::rank == (thread + round) % test::size) MPIX_Comm_revoke(comm);
        MPI_Comm revoked = comm;
        CHECK_ERROR(MPIX_Comm_shrink(revoked, &comm), MPI_SUCCESS);
        MPI_Comm_free(&revoked);
      }
      check_complete(comm);
      MPI_Comm_free(&comm);
    });
  for (std::thread& thread : threads) thread.join();
}
