// Each way to send, receive, probe, cancel and complete.
// ranks: 1 2 3
#include <vector>

#include "mpi/harness.hpp"

namespace {

using test::rank;
using test::size;

int next() { return (rank + 1) % size; }
int previous() { return (rank + size - 1) % size; }

std::vector<int> numbers(int count, int owner) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = owner * 1000003 + i;
  return values;
}

int count_of(const MPI_Status& status) {
  int count = -1;
  MPI_Get_count(&status, MPI_INT, &count);
  return count;
}

bool was_cancelled(MPI_Request& request) {
  MPI_Status status;
  int cancelled = 0;
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

// Around the sizes at which a transport or the protocol changes its ways.
constexpr int counts[] = {0, 1, 8, 9, 512, 2049, 16384, 16385, 100000};
constexpr int large = 100000;

// `send` passes data round the ring to a receive that is already posted.
template <class Send>
void ring(const Send& send) {
  for (const int count : counts) {
    const auto out = numbers(count, rank);
    std::vector<int> in(count);
    MPI_Request receive;
    MPI_Status status;
    MPI_Irecv(in.data(), count, MPI_INT, previous(), 7, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    send(out.data(), count);
    MPI_Wait(&receive, &status);
    CHECK(in == numbers(count, previous()) && receive == MPI_REQUEST_NULL);
    CHECK(status.MPI_SOURCE == previous() && status.MPI_TAG == 7 && count_of(status) == count);
  }
}

class AutomaticBuffer {
 public:
  AutomaticBuffer() { MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0); }
  ~AutomaticBuffer() {
    void* buffer = nullptr;
    int bytes = 0;
    MPI_Buffer_detach(&buffer, &bytes);
  }
};

}  // namespace

TEST(blocking_sends) {
  const AutomaticBuffer attached;
  for (const auto send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend})
    ring([&](const int* data, int count) { send(data, count, MPI_INT, next(), 7, MPI_COMM_WORLD); });
}

TEST(nonblocking_sends) {
  const AutomaticBuffer attached;
  for (const auto send : {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend})
    ring([&](const int* data, int count) {
      MPI_Request request;
      send(data, count, MPI_INT, next(), 7, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
}

TEST(persistent_requests_start_again) {
  const AutomaticBuffer attached;
  for (const auto init : {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init}) {
    int out = 0;
    int in = 0;
    MPI_Request requests[2];
    MPI_Recv_init(&in, 1, MPI_INT, previous(), 1, MPI_COMM_WORLD, &requests[0]);
    init(&out, 1, MPI_INT, next(), 1, MPI_COMM_WORLD, &requests[1]);
    for (int round = 0; round < 3; ++round) {
      out = round * 10 + rank;
      MPI_Start(&requests[0]);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Startall(1, &requests[1]);
      MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
      CHECK_EQ(in, round * 10 + previous());
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  }
}

TEST(synchronous_send_waits_for_its_receive) {
  int value = rank;
  int done = 0;
  MPI_Request request;
  MPI_Issend(&rank, 1, MPI_INT, next(), 2, MPI_COMM_WORLD, &request);
  MPI_Probe(previous(), 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  CHECK(!done);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Recv(&value, 1, MPI_INT, previous(), 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(value, previous());
}

TEST(buffered_sends_keep_to_their_buffer) {
  constexpr int count = 9 * large;  // more than any transport sends ahead of its receive
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  std::vector<char> space(count * sizeof(int) + MPI_BSEND_OVERHEAD);
  MPI_Comm_attach_buffer(comm, space.data(), static_cast<int>(space.size()));
  auto data = numbers(count, rank);
  CHECK_ERROR(MPI_Bsend(data.data(), count, MPI_INT, next(), 0, comm), MPI_SUCCESS);
  CHECK_ERROR(MPI_Bsend(data.data(), count, MPI_INT, next(), 0, comm), MPI_ERR_BUFFER);
  MPI_Request flushed;
  MPI_Comm_iflush_buffer(comm, &flushed);
  MPI_Barrier(comm);
  MPI_Recv(data.data(), count, MPI_INT, previous(), 0, comm, MPI_STATUS_IGNORE);
  MPI_Wait(&flushed, MPI_STATUS_IGNORE);
  MPI_Comm_flush_buffer(comm);
  CHECK(data == numbers(count, previous()));
  void* detached = nullptr;
  int bytes = 0;
  MPI_Comm_detach_buffer(comm, &detached, &bytes);
  CHECK(detached == space.data() && bytes == static_cast<int>(space.size()));
  MPI_Comm_free(&comm);

  const AutomaticBuffer attached;
  MPI_Buffer_iflush(&flushed);
  MPI_Wait(&flushed, MPI_STATUS_IGNORE);
  CHECK_EQ(MPI_Buffer_flush(), MPI_SUCCESS);
}

TEST(sendrecv_in_all_forms) {
  for (const int count : counts) {
    const auto mine = numbers(count, rank);
    const auto theirs = numbers(count, previous());
    std::vector<int> in(count);
    MPI_Request request;
    MPI_Sendrecv(mine.data(), count, MPI_INT, next(), 0, in.data(), count, MPI_INT, previous(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(in == theirs);
    MPI_Sendrecv_replace(in.data(), count, MPI_INT, previous(), 0, next(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK(in == mine);
    MPI_Isendrecv(mine.data(), count, MPI_INT, next(), 0, in.data(), count, MPI_INT, previous(), 0,
                  MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in == theirs);
    MPI_Isendrecv_replace(in.data(), count, MPI_INT, previous(), 0, next(), 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in == mine);
  }
}

TEST(matched_probe_takes_the_message) {
  for (const int count : counts) {
    const auto out = numbers(count, rank);
    std::vector<int> in(count);
    MPI_Request requests[3];
    MPI_Message first;
    MPI_Message second;
    MPI_Status status;
    int found = 0;
    MPI_Isend(out.data(), count, MPI_INT, next(), 3, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out.data(), count, MPI_INT, next(), 4, MPI_COMM_WORLD, &requests[1]);
    MPI_Mprobe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &first, &status);
    CHECK(status.MPI_TAG == 3 && count_of(status) == count);
    while (!found) MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &second, &status);
    CHECK_EQ(status.MPI_TAG, 4);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
    CHECK(!found);
    MPI_Mrecv(in.data(), count, MPI_INT, &second, MPI_STATUS_IGNORE);
    CHECK(in == numbers(count, previous()) && second == MPI_MESSAGE_NULL);
    in.assign(count, 0);
    MPI_Imrecv(in.data(), count, MPI_INT, &first, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(in == numbers(count, previous()));
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(null_process_completes_at_once) {
  MPI_Status status;
  MPI_Message message;
  int value = 5;
  MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
  CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && count_of(status) == 0 &&
        value == 5);
  MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, &status);
  CHECK(message == MPI_MESSAGE_NO_PROC);
}

TEST(cancel_withdraws_what_is_unmatched) {
  auto data = numbers(large, rank);
  MPI_Request request;
  MPI_Irecv(data.data(), 1, MPI_INT, MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &request);
  CHECK(was_cancelled(request));
  MPI_Barrier(MPI_COMM_WORLD);
  for (const int count : {1, large}) {
    MPI_Issend(data.data(), count, MPI_INT, next(), 8, MPI_COMM_WORLD, &request);
    CHECK(was_cancelled(request));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  CHECK(!found);
}

TEST(a_send_to_oneself_is_cancelled_at_once) {
  MPI_Request request;
  MPI_Status status;
  int is_done = 0;
  MPI_Issend(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  MPI_Cancel(&request);
  MPI_Test(&request, &is_done, &status);
  CHECK(is_done);
  MPI_Test_cancelled(&status, &is_done);
  CHECK(is_done);
}

TEST(one_test_completes_a_small_transfer_to_oneself) {
  MPI_Request requests[2];
  int got = -1, is_done = 0;
  MPI_Issend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
  MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
  MPI_Testall(2, requests, &is_done, MPI_STATUSES_IGNORE);
  CHECK(is_done && got == rank);
}

TEST(truncation_keeps_to_the_buffer) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const int count : {1, 9, 16384, large}) {
    const auto out = numbers(count, rank);
    std::vector<int> in(count, -1);
    CHECK_ERROR(MPI_Sendrecv(out.data(), count, MPI_INT, next(), 0, in.data(), count - 1, MPI_INT, previous(),
                             0, comm, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    auto expected = numbers(count, previous());
    expected.back() = -1;
    CHECK(in == expected);
  }
  MPI_Comm_free(&comm);
}

TEST(any_and_some_report_just_what_is_done) {
  int in[3] = {};
  int done = 0;
  int index = 0;
  int indices[3];
  MPI_Request requests[3];
  MPI_Status statuses[3];
  const auto release = [&](int tag) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&tag, 1, MPI_INT, next(), tag, MPI_COMM_WORLD);
  };
  for (int tag = 0; tag < 3; ++tag)
    MPI_Irecv(&in[tag], 1, MPI_INT, previous(), tag, MPI_COMM_WORLD, &requests[tag]);
  MPI_Testany(3, requests, &index, &done, statuses);
  CHECK(!done && index == MPI_UNDEFINED);

  release(1);
  while (!done) MPI_Request_get_status(requests[1], &done, statuses);
  MPI_Request_get_status_any(3, requests, &index, &done, statuses);
  CHECK(done && index == 1);
  MPI_Request_get_status_some(3, requests, &done, indices, statuses);
  CHECK(done == 1 && indices[0] == 1);
  MPI_Request_get_status_all(3, requests, &done, statuses);
  CHECK(!done);
  MPI_Testall(3, requests, &done, statuses);
  CHECK(!done && requests[1] != MPI_REQUEST_NULL);
  MPI_Waitany(3, requests, &index, statuses);
  CHECK(index == 1 && in[1] == 1 && requests[1] == MPI_REQUEST_NULL);

  release(2);
  MPI_Waitsome(3, requests, &done, indices, statuses);
  CHECK(done == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2);

  release(0);
  for (done = 0; done == 0;) MPI_Testsome(3, requests, &done, indices, statuses);
  CHECK(done == 1 && indices[0] == 0);
  MPI_Waitsome(3, requests, &done, indices, statuses);
  CHECK_EQ(done, MPI_UNDEFINED);
}

TEST(freed_send_still_arrives) {
  const auto out = numbers(large, rank);
  std::vector<int> in(large);
  MPI_Request request;
  MPI_Isend(out.data(), large, MPI_INT, next(), 0, MPI_COMM_WORLD, &request);
  MPI_Request_free(&request);
  MPI_Recv(in.data(), large, MPI_INT, previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK(in == numbers(large, previous()));
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(allocated_memory_travels_like_any_other) {
  constexpr int count = 300000;
  int* memory = nullptr;
  MPI_Alloc_mem(2 * count * sizeof(int), MPI_INFO_NULL, &memory);
  const auto mine = numbers(count, rank);
  for (int i = 0; i < count; ++i) memory[i] = mine[i];
  std::vector<int> plain(count);
  for (int* in : {memory + count, plain.data()}) {
    MPI_Sendrecv(memory, count, MPI_INT, next(), 0, in, count, MPI_INT, previous(), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(std::vector<int>(in, in + count) == numbers(count, previous()));
  }
  MPI_Free_mem(memory);
}

TEST(a_persistent_receive_forgets_its_last_start) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const int out[] = {rank + 1, 0};
  int in = 0, is_cancelled = 0;
  MPI_Request request;
  MPI_Status status;
  MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
  for (int round = 0; round < 4; ++round) {
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
    MPI_Barrier(comm);

    const bool is_too_long = round % 2 == 0;
    in = 0;
    MPI_Start(&request);
    MPI_Send(out, is_too_long ? 2 : 1, MPI_INT, next(), round, comm);
    CHECK_ERROR(MPI_Wait(&request, &status), is_too_long ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(!is_cancelled && status.MPI_TAG == round && in == previous() + 1);
    CHECK_ERROR(MPI_Wait(&request, &status), MPI_SUCCESS);
    CHECK_EQ(status.MPI_TAG, MPI_ANY_TAG);
  }
  MPI_Request_free(&request);
  MPI_Comm_free(&comm);
}
