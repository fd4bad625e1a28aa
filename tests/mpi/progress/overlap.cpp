// An operation that all ranks have started completes although one of them makes no further MPI call.
// ranks: 2 3
// labels: threads
#include <cfenv>

#include "mpi/progress/computing.hpp"

namespace {

using test::rank;
using test::size;

constexpr int counts[] = {1, 9000, 40000, 600000};

// Calls `run(busy, count)` with the first and the last rank as the one that computes.
template <class Run>
void for_each_case(const Run& run) {
  prepare_to_compute();
  for (const int busy : {0, size - 1})
    for (const int count : counts) run(busy, count);
}

// Rank 0 sends to the last rank. With `stride` 2, every other int is used.
void transfer(decltype(MPI_Isend) send, int send_stride, int receive_stride) {
  for_each_case([&](int busy, int count) {
    const int stride = rank == 0 ? send_stride : receive_stride;
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    std::vector<int> data = numbers(count * stride, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) send(data.data(), 1, type, size - 1, 0, MPI_COMM_WORLD, &request);
    if (rank == size - 1) MPI_Irecv(data.data(), 1, type, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    complete_while_computing(busy, {request});
    for (std::size_t i = 0; rank == size - 1 && i < static_cast<std::size_t>(count); ++i)
      CHECK_EQ(data[i * stride], i * send_stride);
  });
}

// Rank 0 sends to rank 1, and each computes in turn.
void transfer_series(int messages, int count) {
  prepare_to_compute();
  for (const int busy : {0, 1}) {
    std::vector<int> data = numbers(messages * count, rank);
    std::vector<MPI_Request> requests(messages, MPI_REQUEST_NULL);
    int* part = data.data();
    for (MPI_Request& request : requests) {
      if (rank == 0) MPI_Isend(part, count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
      if (rank == 1) MPI_Irecv(part, count, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
      part += count;
    }
    complete_while_computing(busy, requests);
    CHECK(rank != 1 || data == numbers(messages * count, 0));
  }
}

}  // namespace

TEST(standard_sends) { transfer(MPI_Isend, 1, 1); }
TEST(synchronous_sends) { transfer(MPI_Issend, 1, 1); }
TEST(packed_sends) { transfer(MPI_Isend, 2, 1); }
TEST(unpacked_receives) { transfer(MPI_Isend, 1, 2); }

TEST(buffered_sends) {
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  for_each_case([](int busy, int count) {
    std::vector<int> data = numbers(count, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Bsend(data.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Irecv(data.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    complete_while_computing(busy, {request});
    CHECK(rank != 1 || data == numbers(count, 0));
  });
  void* address = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(&address, &bytes);
}

// More than a ring or a sender's credit holds. The longer ones fill the sender's ring with FINs.
TEST(many_messages) {
  transfer_series(5000, 100);
  transfer_series(600, 17000);
}

// Over TCP, all but the first go without a prefix, so each needs an answer from the rank that computes.
TEST(a_series_of_long_sends) { transfer_series(3, 800'000); }

// The rank that waits first allows its partner some time to do so too.
TEST(exchanges) {
  for_each_case([](int busy, int count) {
    const int left = (rank + size - 1) % size;
    const std::vector<int> out = numbers(count, rank);
    std::vector<int> in(count);
    MPI_Request receive, send;
    MPI_Irecv(in.data(), count, MPI_INT, left, 0, MPI_COMM_WORLD, &receive);
    MPI_Isend(out.data(), count, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &send);
    complete_while_computing(busy, {receive, send});
    CHECK(in == numbers(count, left));
  });
}

// The largest eager message arrives in pieces, between which its receive is in no queue.
TEST(a_message_that_has_partly_arrived) {
  prepare_to_compute();
  constexpr int count = 16384;
  const std::vector<int> own = numbers(count, rank);
  for (int round = 0; round < 40; ++round) {
    std::vector<int> total(count);
    MPI_Request request;
    if (rank != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    MPI_Iallreduce(own.data(), total.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    complete_while_computing(0, {request});
    CHECK(total == sums(count));
  }
}

// The thread is asleep on the transports for the first receive when the second finds its message waiting.
TEST(a_receive_that_is_posted_while_the_thread_serves_another) {
  prepare_to_compute();
  std::vector<int> data = numbers(counts[3], rank);
  MPI_Request early = MPI_REQUEST_NULL, request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(nullptr, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, &early);
  if (rank == 1) MPI_Isend(data.data(), counts[3], MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(40));
  if (rank == 0) MPI_Irecv(data.data(), counts[3], MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  complete_while_computing(0, {request});
  if (rank == 1) MPI_Send(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
  MPI_Wait(&early, MPI_STATUS_IGNORE);
  CHECK(rank != 0 || data == numbers(counts[3], 1));
}

// The timer expires while MPI_Startall is in the user's operation, and no transfer is pending.
TEST(a_receive_that_is_started_after_a_slow_callback) {
  prepare_to_compute();
  MPI_Op slow;
  MPI_Op_create(
      [](void*, void*, int*, MPI_Datatype*) { std::this_thread::sleep_for(std::chrono::milliseconds(40)); },
      true, &slow);
  int value = 0;
  std::vector<int> data = numbers(counts[3], rank);
  std::vector<MPI_Request> requests(rank < 2 ? 2 : 1);
  MPI_Reduce_init(rank == 0 ? MPI_IN_PLACE : &value, &value, 1, MPI_INT, slow, 0, MPI_COMM_WORLD,
                  MPI_INFO_NULL, requests.data());
  if (rank == 0) MPI_Recv_init(data.data(), counts[3], MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[1]);
  if (rank == 1) MPI_Send_init(data.data(), counts[3], MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
  if (rank == 0) MPI_Probe(1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Startall(static_cast<int>(requests.size()), requests.data());
  complete_while_computing(0, requests);
  CHECK(rank != 0 || data == numbers(counts[3], 1));
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Op_free(&slow);
}

TEST(a_receive_that_was_posted_before_a_long_wait) {
  prepare_to_compute();
  std::vector<int> data = numbers(counts[3], rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(data.data(), counts[3], MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(60));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (rank == 1) MPI_Isend(data.data(), counts[3], MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  complete_while_computing(0, {request});
  CHECK(rank != 0 || data == numbers(counts[3], 1));
}

TEST(persistent_and_partitioned_transfers) {
  for_each_case([](int busy, int count) {
    constexpr int parts = 3;
    std::vector<int> whole = numbers(count, rank), split = numbers(parts * count, rank);
    std::vector<MPI_Request> requests(rank < 2 ? 2 : 0);
    if (rank == 0) {
      MPI_Send_init(whole.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, requests.data());
      MPI_Psend_init(split.data(), parts, count, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    } else if (rank == 1) {
      MPI_Recv_init(whole.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, requests.data());
      MPI_Precv_init(split.data(), parts, count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    }
    for (MPI_Request& request : requests) MPI_Start(&request);
    if (rank == 0) MPI_Pready_range(0, parts - 1, requests[1]);
    complete_while_computing(busy, requests);
    CHECK(rank != 1 || (whole == numbers(count, 0) && split == numbers(parts * count, 0)));
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  });
}

TEST(nonblocking_collectives) {
  for_each_case([](int busy, int count) {
    const std::vector<int> own = numbers(count, rank);
    std::vector<int> total(count), spread = own, all(static_cast<std::size_t>(count) * size);
    std::vector<MPI_Request> requests(5);
    MPI_Comm copy;
    MPI_Iallreduce(own.data(), total.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests.data());
    MPI_Ibcast(spread.data(), count, MPI_INT, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Iallgather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, MPI_COMM_WORLD, &requests[2]);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[3]);
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &requests[4]);
    complete_while_computing(busy, requests);
    CHECK(total == sums(count) && spread == numbers(count, 1));
    CHECK_EQ(all.back(), numbers(count, size - 1).back());
    MPI_Comm_free(&copy);
  });
}

TEST(persistent_collectives) {
  for_each_case([](int busy, int count) {
    const std::vector<int> own = numbers(count, rank);
    std::vector<int> total(count);
    MPI_Request request;
    MPI_Allreduce_init(own.data(), total.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &request);
    for (int round = 0; round < (count == 1 ? 20 : 2); ++round) {
      total.assign(count, 0);
      MPI_Start(&request);
      complete_while_computing(busy, {request});
      CHECK(total == sums(count));
    }
    MPI_Request_free(&request);
  });
}

TEST(one_sided_calls) {
  for_each_case([](int busy, int count) {
    std::vector<int> exposed = numbers(count, rank), fetched(count);
    MPI_Win window;
    MPI_Win_create(exposed.data(), count * MPI_Aint{sizeof(int)}, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    MPI_Win_lock_all(0, window);
    MPI_Request request;
    const int next = (rank + 1) % size;
    MPI_Rget_accumulate(nullptr, 0, MPI_INT, fetched.data(), count, MPI_INT, next, 0, count, MPI_INT,
                        MPI_NO_OP, window, &request);
    complete_while_computing(busy, {request});
    CHECK(fetched == numbers(count, next));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
  });
}

TEST(collective_file_calls) {
  for_each_case([](int busy, int count) {
    const ScratchFile file;
    MPI_Datatype interleaved;
    MPI_Type_create_resized(MPI_INT, 0, size * MPI_Aint{sizeof(int)}, &interleaved);
    MPI_Type_commit(&interleaved);
    MPI_File_set_view(file, rank * MPI_Offset{sizeof(int)}, MPI_INT, interleaved, "native", MPI_INFO_NULL);
    MPI_Type_free(&interleaved);
    const std::vector<int> own = numbers(count, rank);
    std::vector<int> back(count);
    MPI_Request request;
    MPI_File_iwrite_at_all(file, 0, own.data(), count, MPI_INT, &request);
    complete_while_computing(busy, {request});
    MPI_File_iread_at_all(file, 0, back.data(), count, MPI_INT, &request);
    complete_while_computing(busy, {request});
    CHECK(back == own);
  });
}

TEST(a_reduction_rounds_as_the_program_does) {
  for (const int mode : {FE_UPWARD, FE_TONEAREST})
    for_each_case([&](int busy, int count) {
      const std::vector<double> own(count, rank == 0 ? 1.0 : 1e-30);
      std::vector<double> total(count);
      MPI_Request request;
      std::fesetround(mode);
      if (rank != busy) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      MPI_Iallreduce(own.data(), total.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
      complete_while_computing(busy, {request});
      for (const double sum : total) CHECK((sum > 1.0) == (mode == FE_UPWARD));
    });
}

// Rank 0 is one group. It gets the sum of the other, whose ranks compute meanwhile.
TEST(a_reduction_between_groups_rounds_as_the_program_does) {
  if (size < 3) return;
  MPI_Comm side, between;
  MPI_Comm_split(MPI_COMM_WORLD, rank > 0, rank, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank > 0 ? 0 : 1, 0, &between);
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    const double own = rank == 1 ? 1.0 : 1e-30;
    double sum = 0;
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    std::fesetround(mode);
    if (rank > 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    MPI_Iallreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, between, &request);
    if (rank > 0) std::this_thread::sleep_for(std::chrono::milliseconds(60));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0) CHECK((sum > 1.0) == (mode == FE_UPWARD));
  }
  MPI_Comm_free(&between);
  MPI_Comm_free(&side);
}

TEST(a_users_operation_stays_on_the_programs_thread) {
  const UserSum sum;
  const std::vector<int> own = numbers(counts[2], rank);
  std::vector<int> total(counts[2]);
  for (int late = 0; late < size; ++late) {
    MPI_Request request;
    if (rank == late) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    MPI_Iallreduce(own.data(), total.data(), counts[2], MPI_INT, sum.op, MPI_COMM_WORLD, &request);
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(total == sums(counts[2]) && !UserSum::has_run_elsewhere);
  }
}
