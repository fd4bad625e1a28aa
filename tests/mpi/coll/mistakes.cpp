// Bad arguments, and ranks that disagree on a call.
// ranks: 2
#include <cstring>
#include <numeric>

#include "common.hpp"

namespace {

// Tries `body` on a new communicator, and on one that has been used enough to have shared memory.
template <class Body>
void on_new_and_used(const Body& body) {
  for (const int uses : {0, 20}) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_name(comm, "the pair");
    use_often(comm, uses);
    body(comm);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
  }
}

bool says(int error, const char* words) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(error, text, &length);
  return std::strstr(text, words) != nullptr;
}

int in[64], out[64];

}  // namespace

TEST(bad_arguments_leave_the_communicator_usable) {
  on_new_and_used([](MPI_Comm comm) {
    const int negative[] = {1, -1}, places[] = {0, 1};
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, 2, comm), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_INT, MPI_REPLACE, comm), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, negative, places, MPI_INT, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Alltoall_c(in, MPI_Count{1} << 60, MPI_INT, out, MPI_Count{1} << 60, MPI_INT, comm),
                MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, comm), MPI_ERR_TOPOLOGY);
    if (test::rank == 0)
      CHECK_ERROR(MPI_Gather(in, 1, MPI_INT, nullptr, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
  });
}

TEST(different_calls) {
  on_new_and_used([](MPI_Comm comm) {
    const int error = test::rank == 0 ? MPI_Barrier(comm) : MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm);
    CHECK_ERROR(error, MPI_ERR_NOT_SAME);
    CHECK(says(error, test::rank == 0 ? "rank 1 called MPI_Allreduce" : "rank 0 called MPI_Barrier"));
    CHECK(says(error, "the pair"));
    CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
  });
}

TEST(different_operations) {
  on_new_and_used([](MPI_Comm comm) {
    const int error = MPI_Allreduce(in, out, 1, MPI_INT, test::rank == 0 ? MPI_SUM : MPI_MAX, comm);
    CHECK_ERROR(error, MPI_ERR_NOT_SAME);
    CHECK(says(error, test::rank == 0 ? "rank 1 gave MPI_MAX" : "rank 0 gave MPI_SUM"));
  });
}

TEST(two_roots_show_at_the_next_call) {
  on_new_and_used([](MPI_Comm comm) {
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, test::rank, comm), MPI_SUCCESS);
    const int error = MPI_Barrier(comm);
    CHECK_ERROR(error, MPI_ERR_NOT_SAME);
    CHECK(says(error, test::rank == 0 ? "MPI_Bcast (root 0, 4 bytes)" : "MPI_Bcast (root 1, 4 bytes)"));
  });
}

TEST(different_sizes) {
  on_new_and_used([](MPI_Comm comm) {
    const int wanted = test::rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE;
    CHECK_ERROR(MPI_Bcast(in, test::rank == 0 ? 10 : 1, MPI_INT, 0, comm), wanted);
    CHECK_ERROR(MPI_Bcast(in, test::rank == 0 ? 1 : 10, MPI_INT, 0, comm), MPI_SUCCESS);
    CHECK_ERROR(MPI_Allreduce(in, out, test::rank + 1, MPI_INT, MPI_SUM, comm), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
  });
}

// Sizes that differ by a Fibonacci number of bytes have the same hash in a signature.
TEST(a_long_allreduce_is_right_after_one_whose_sizes_differed) {
  for (const bool is_blocking : {true, false})
    on_new_and_used([&](MPI_Comm comm) {
      std::vector<int> own(200'000), sums(own.size());
      const auto allreduce = [&](int count) {
        if (is_blocking) return MPI_Allreduce(own.data(), sums.data(), count, MPI_INT, MPI_SUM, comm);
        MPI_Request request;
        MPI_Iallreduce(own.data(), sums.data(), count, MPI_INT, MPI_SUM, comm, &request);
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
      };
      for (int i = 0; i < 20; ++i) allreduce(1);
      CHECK(allreduce(test::rank == 0 ? 200'000 : 100) != MPI_SUCCESS);
      std::iota(own.begin(), own.end(), 0);
      CHECK_ERROR(allreduce(200'000), MPI_SUCCESS);
      for (int i = 0; i < 200'000; ++i) CHECK_EQ(sums[i], 2 * i);
    });
}

TEST(different_sizes_with_the_same_hash) {
  using Reduction = int (*)(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
  const Reduction reduce = [](const void* from, void* to, int count, MPI_Datatype type, MPI_Op op,
                              MPI_Comm comm) { return MPI_Reduce(from, to, count, type, op, 1, comm); };
  for (const Reduction call :
       {reduce, Reduction{MPI_Allreduce}, Reduction{MPI_Scan}, Reduction{MPI_Reduce_scatter_block}}) {
    for (const int least : {100, 5000}) {
      on_new_and_used([&](MPI_Comm comm) {
        std::vector<unsigned char> from(12000), to(12000);
        const int count = least + (test::rank == 0 ? 987 : 0);
        const int error = call(from.data(), to.data(), count, MPI_UNSIGNED_CHAR, MPI_SUM, comm);
        if (test::rank == 1) CHECK_ERROR(error, MPI_ERR_TRUNCATE);
      });
    }
  }
}

TEST(a_constructor_is_not_called_a_barrier) {
  on_new_and_used([](MPI_Comm comm) {
    MPI_Comm copy = MPI_COMM_NULL;
    const int error =
        test::rank == 0 ? MPI_Comm_dup(comm, &copy) : MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm);
    CHECK_ERROR(error, MPI_ERR_NOT_SAME);
    CHECK(says(error, "MPI_Comm_dup") && !says(error, "MPI_Barrier"));
  });
}

TEST(different_sizes_of_listed_blocks) {
  on_new_and_used([](MPI_Comm comm) {
    const int expected[] = {1, test::rank == 0 ? 1 : 2}, places[] = {0, 8};
    const int error = MPI_Allgatherv(in, test::rank + 1, MPI_INT, out, expected, places, MPI_INT, comm);
    CHECK_ERROR(error, test::rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (test::rank == 0) CHECK(says(error, "bytes where this rank expected 4"));
    CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
  });
}

TEST(different_sizes_of_blocks_to_and_from_a_root) {
  for (const int sent : {1, 3}) {
    const int wanted = sent < 2 ? MPI_SUCCESS : MPI_ERR_TRUNCATE, places[] = {0, 8};
    on_new_and_used([&](MPI_Comm comm) {
      const int expected[] = {1, 2};
      const int error =
          MPI_Gatherv(in, test::rank == 0 ? 1 : sent, MPI_INT, out, expected, places, MPI_INT, 0, comm);
      CHECK_ERROR(error, test::rank == 0 ? wanted : MPI_SUCCESS);
      CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
    });
    on_new_and_used([&](MPI_Comm comm) {
      const int counts[] = {2, sent};
      CHECK_ERROR(MPI_Scatterv(in, counts, places, MPI_INT, out, 2, MPI_INT, 0, comm),
                  test::rank == 1 ? wanted : MPI_SUCCESS);
      CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
    });
  }
}

// The standard forbids this, but other libraries let it pass.
TEST(a_nonblocking_call_on_either_side_of_a_blocking_one) {
  on_new_and_used([](MPI_Comm comm) {
    int sum = test::rank + 1;
    MPI_Request request = MPI_REQUEST_NULL;
    if (test::rank == 0) CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    if (test::rank == 1) CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(sum == 3);
  });
}

TEST(different_nonblocking_calls) {
  on_new_and_used([](MPI_Comm comm) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(in, out, 1, MPI_INT, test::rank == 0 ? MPI_SUM : MPI_MAX, comm, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NOT_SAME);
  });
}

TEST(a_nonblocking_broadcast_that_is_cut_off) {
  on_new_and_used([](MPI_Comm comm) {
    MPI_Request requests[2];
    int sum = 1;
    MPI_Ibcast(in, test::rank == 0 ? 10 : 1, MPI_INT, 0, comm, requests);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[1]);
    CHECK_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(requests, MPI_STATUS_IGNORE), test::rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_EQ(sum, 2);
  });
}

// Rank 0 fails on its own block, with a large send and a receive already under way.
TEST(a_failure_takes_back_its_transfers) {
  on_new_and_used([](MPI_Comm comm) {
    if (test::rank != 0) return;
    constexpr int large = 1 << 18;
    std::vector<int> send(large + 2), receive(large + 2);
    const int sent[] = {2, large}, expected[] = {1, large}, places[] = {0, 2};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoallv(send.data(), sent, places, MPI_INT, receive.data(), expected, places, MPI_INT, comm,
                   &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
  });
}
