// Truncation, synchronous sends, and progress while a rank computes, with GPU buffers.
#include "cuda/support.hpp"
#include "mpi/progress/computing.hpp"

using namespace test;

namespace {

constexpr int lengths[] = {1000, 2 * MiB};
constexpr std::pair<Kind, Kind> ends[] = {
    {Kind::device, Kind::device}, {Kind::device, Kind::host}, {Kind::host, Kind::device}};

}  // namespace

TEST(a_truncated_message_stays_within_the_receive_buffer) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const auto& [from, into] : ends) {
    const Memory memory(pattern(0, 3 * MiB), rank == 0 ? from : into);
    for (const int length : {1000, 3 * MiB})
      for (const int room : {0, 1, length / 2 + 3}) {
        if (rank == 0) {
          CHECK_EQ(MPI_Send(memory.data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD), MPI_SUCCESS);
          continue;
        }
        store(memory.data, pattern(1, length));
        CHECK_ERROR(MPI_Recv(memory.data, room, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE);
        CHECK(load(memory.data, length) == pattern(1, length).replace(0, room, pattern(0, room)));
      }
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

TEST(a_synchronous_send_waits_for_its_receive) {
  for (const int to : {peer(), rank})
    for (const int length : {1, MiB}) {
      const Memory from(pattern(rank, length)), into(length);
      MPI_Request request;
      MPI_Issend(from.data, length, MPI_BYTE, to, 0, MPI_COMM_WORLD, &request);
      MPI_Probe(to, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      int is_done = 1;
      MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
      CHECK(!is_done);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Recv(into.data, length, MPI_BYTE, to, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(into.contents() == pattern(to, length));
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

TEST(a_message_completes_while_either_rank_computes) {
  prepare_to_compute();
  int seed = 0;
  for (const auto& [from, into] : ends)
    for (const int length : lengths) {
      const Memory memory(length, rank == 0 ? from : into);
      // In a node, the first message is staged and the others are mapped.
      for (const int busy : {0, 1, 0}) {
        const Bytes sent = pattern(++seed, length);
        if (rank == 0) store(memory.data, sent);
        MPI_Request request;
        rank == 0 ? MPI_Isend(memory.data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request)
                  : MPI_Irecv(memory.data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        complete_while_computing(busy, {request});
        if (rank == 1) CHECK(memory.contents() == sent);
      }
    }
}
