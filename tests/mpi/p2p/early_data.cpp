// Large messages whose start may arrive before their receive, as it does over TCP.
// ranks: 2
#include <algorithm>
#include <numeric>
#include <vector>

#include "mpi/harness.hpp"

namespace {

using test::rank;

// In ints. The prefix is up to 2 MiB.
constexpr int sizes[] = {1'200'001, 20'000, 50'001, 524'288, 524'289};

std::vector<int> numbers(int count, int first) {
  std::vector<int> made(count);
  std::iota(made.begin(), made.end(), first);
  return made;
}

// With `is_late`, the receive is posted only after a later message has come.
void send_into(int count, int capacity, bool is_late) {
  if (rank == 0) {
    const std::vector<int> out = numbers(count, capacity);
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(out.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Send(nullptr, 0, MPI_INT, 1, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return;
  }
  std::vector<int> in(capacity + 1, -1);
  MPI_Request request;
  if (!is_late) MPI_Irecv(in.data(), capacity, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Recv(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (is_late) MPI_Irecv(in.data(), capacity, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), count > capacity ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
  std::vector<int> wanted = numbers(std::min(count, capacity), capacity);
  wanted.resize(in.size(), -1);
  CHECK(in == wanted);
}

// This comes first, so that the first message is cancelled while it waits for its connection. A cancel fails
// if the whole message has been sent, or if the receiver is kept from its core for long.
TEST(a_message_is_either_cancelled_or_arrives_whole) {
  for (int round = 0; round < 100; ++round) {
    if (rank == 0) {
      const std::vector<int> out = numbers(sizes[round % std::size(sizes)], round);
      MPI_Request request;
      MPI_Status status;
      int is_cancelled = 0;
      MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_INT, 1, 2, MPI_COMM_WORLD, &request);
      MPI_Cancel(&request);
      MPI_Wait(&request, &status);
      MPI_Test_cancelled(&status, &is_cancelled);
      MPI_Send(&is_cancelled, 1, MPI_INT, 1, 3, MPI_COMM_WORLD);
      continue;
    }
    int is_cancelled = 0;
    MPI_Recv(&is_cancelled, 1, MPI_INT, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (is_cancelled) continue;
    std::vector<int> in(sizes[round % std::size(sizes)]);
    MPI_Recv(in.data(), static_cast<int>(in.size()), MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(in == numbers(sizes[round % std::size(sizes)], round));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  int is_there = 0;
  MPI_Iprobe(0, 2, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
  CHECK(!is_there);
}

TEST(receives_that_are_early_late_long_and_short) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const int count : sizes)
    for (const int capacity : {0, 7, 40'000, count - 1, count, count + 5})
      for (const bool is_late : {false, true}) send_into(count, capacity, is_late);
}

}  // namespace
