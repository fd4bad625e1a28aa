// A send is pending while both ranks are outside MPI, so that the progress thread may copy it ahead.
// ranks: 2
// labels: threads
#include <algorithm>
#include <cstdlib>
#include <random>

#include "mpi/progress/computing.hpp"

namespace {

using test::rank;

const int is_set =
    ::setenv("WEFT_PROGRESS_DELAY", "10", 1) + ::setenv("WEFT_NODE_TUNING", "eager_limit=256K", 0);

void stay_away(int microseconds) { std::this_thread::sleep_for(std::chrono::microseconds(microseconds)); }

}  // namespace

// The sizes lie on both sides of each limit. A receive may be strided, too short, or for the second send.
TEST(random_sends_arrive_whole) {
  CHECK_EQ(is_set, 0);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  constexpr int counts[] = {32767, 32768, 65537, 100003, 262144, 262145};
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const int count = counts[random() % std::size(counts)], sender = static_cast<int>(random() % 2);
    const int stride = 1 + (random() % 3 == 0), taken = random() % 4 == 0 ? count / 3 : count;
    const int first = static_cast<int>(random() % 2), delay = static_cast<int>(random() % 1500);
    const std::vector<int> out[] = {numbers(count, 2 * round), numbers(count, 2 * round + 1)};
    MPI_Request sends[2];
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == sender) {
      for (const int tag : {0, 1})
        MPI_Isend(out[tag].data(), count, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, &sends[tag]);
      stay_away(1000);
      CHECK_EQ(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE), MPI_SUCCESS);
      continue;
    }
    MPI_Datatype type;
    MPI_Type_vector(taken, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    stay_away(delay);
    for (const int tag : {first, 1 - first}) {
      std::vector<int> in(std::size_t{2} * count, -1), expected = in;
      for (int i = 0; i < taken; ++i) expected[i * stride] = out[tag][i];
      const int result = MPI_Recv(in.data(), 1, type, sender, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK_ERROR(result, taken < count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
      CHECK(in == expected);
    }
    MPI_Type_free(&type);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

// Such a send ends when it gets credit, so it must not hold a buffer that its receiver reads.
TEST(sends_that_lack_credit_arrive_whole) {
  constexpr int count = 40000, messages = 40;
  std::vector<int> data = numbers(count * messages, rank);
  std::vector<MPI_Request> requests(messages);
  MPI_Barrier(MPI_COMM_WORLD);
  stay_away(rank == 0 ? 2000 : 60000);
  for (int i = 0; i < messages; ++i) {
    int* part = &data[std::size_t{count} * i];
    if (rank == 0) MPI_Isend(part, count, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
    if (rank == 1) MPI_Irecv(part, count, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[i]);
  }
  if (rank == 0) stay_away(30000);
  MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  CHECK(data == numbers(count * messages, 0));
}

// The receiver is away for longer than a cancel waits in the first round, and answers it in the second.
TEST(a_cancel_after_the_copy_leaves_the_next_send_its_own_data) {
  constexpr int count = 100000;
  for (const int away : {400'000, 10'000}) {
    std::vector<int> data = numbers(count, 1);
    int is_cancelled = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
      MPI_Request request;
      MPI_Status status;
      MPI_Isend(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
      stay_away(3000);
      MPI_Cancel(&request);
      MPI_Wait(&request, &status);
      MPI_Test_cancelled(&status, &is_cancelled);
      std::ranges::copy(numbers(count, 2), data.begin());
      MPI_Send(&is_cancelled, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
      MPI_Isend(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
      stay_away(3000);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      continue;
    }
    stay_away(away);
    MPI_Recv(&is_cancelled, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    stay_away(2000);
    for (int message = is_cancelled ? 2 : 1; message <= 2; ++message) {
      MPI_Recv(data.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(data == numbers(count, message));
    }
  }
}
