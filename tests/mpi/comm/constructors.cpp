// ranks: 2 5
//
// Every constructor of communicators waits for all of its ranks, as in MPICH and Open MPI.
#include <unistd.h>

#include <functional>

#include "support.hpp"

namespace {

// Each rank in turn comes late, and first checks that no other has reported its return.
void expect_waits(const std::function<void(MPI_Comm*)>& construct) {
  const int returned = 9;
  for (int late = 0; late < test::size; ++late) {
    MPI_Barrier(MPI_COMM_WORLD);
    for (int look = 0, found = 0; test::rank == late && look < 3; ++look) {
      ::usleep(300);
      MPI_Iprobe(MPI_ANY_SOURCE, returned, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
      CHECK(!found);
    }
    MPI_Comm made = MPI_COMM_NULL;
    construct(&made);
    if (test::rank != late) MPI_Send(nullptr, 0, MPI_INT, late, returned, MPI_COMM_WORLD);
    for (int other = 1; test::rank == late && other < test::size; ++other)
      MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, returned, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
  }
}

void expect_duplicates_wait(MPI_Comm comm) {
  expect_waits([&](MPI_Comm* made) { MPI_Comm_dup(comm, made); });
  expect_waits([&](MPI_Comm* made) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(comm, made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
}

}  // namespace

TEST(duplicates_wait) { expect_duplicates_wait(MPI_COMM_WORLD); }

TEST(starting_a_nonblocking_duplicate_does_not_wait) {
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  if (test::rank == 1) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Comm_idup(MPI_COMM_WORLD, &made, &request);
  if (test::rank == 0) {
    int is_done = 1;
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Send(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect_reaches(made, members(group_of(MPI_COMM_WORLD)));
}

TEST(constructors_from_groups_wait) {
  MPI_Group all = group_of(MPI_COMM_WORLD);
  expect_waits([&](MPI_Comm* made) { MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, made); });
  expect_waits([&](MPI_Comm* made) { MPI_Comm_create_group(MPI_COMM_WORLD, all, 0, made); });
  expect_waits([&](MPI_Comm* made) {
    MPI_Comm_create_from_group(all, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, made);
  });
  expect_waits([&](MPI_Comm* made) { MPI_Comm_split(MPI_COMM_WORLD, test::rank, 0, made); });
  MPI_Group_free(&all);
}

TEST(topologies_wait) {
  const int none = 0, one = 1;
  MPI_Comm line = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &test::size, &none, 0, &line);
  expect_waits([&](MPI_Comm* made) { MPI_Cart_create(MPI_COMM_WORLD, 1, &one, &none, 0, made); });
  expect_waits([&](MPI_Comm* made) { MPI_Cart_sub(line, &none, made); });
  expect_waits([&](MPI_Comm* made) { MPI_Graph_create(MPI_COMM_WORLD, 1, &none, &none, 0, made); });
  expect_waits([&](MPI_Comm* made) {
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, &none, &none, 0, &none, &none, MPI_INFO_NULL, 0, made);
  });
  MPI_Comm_free(&line);
}

TEST(intercommunicators_wait_for_both_groups) {
  const int is_odd = test::rank % 2;
  MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, is_odd, 0, &half);
  const auto create = [&](MPI_Comm* made) {
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !is_odd, 0, made);
  };
  expect_waits(create);
  create(&inter);
  expect_duplicates_wait(inter);
  expect_waits([&](MPI_Comm* made) { MPI_Intercomm_merge(inter, is_odd, made); });
  MPI_Comm_free(&inter);
  MPI_Comm_free(&half);
}
