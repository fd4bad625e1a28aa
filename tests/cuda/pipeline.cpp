// Large messages that go through pinned host memory: over a network, or where a node has no IPC.
#include <cstdlib>
#include <vector>

#include "cuda/support.hpp"

using namespace test;

namespace {

bool can_pin() {
  const char* options = std::getenv("CUDA_DOUBLE");
  return !options || std::string(options).find("no_pinning") == std::string::npos;
}

// Rank 0 sends to rank 1.
std::optional<CudaDoubleCounts> transfer(Kind from, Kind into, int length) {
  const Bytes sent = pattern(length, length);
  const Memory memory(length, rank == 0 ? from : into);
  if (rank == 0) store(memory.data, sent);
  const auto counted = counts_of([&] {
    rank == 0 ? MPI_Send(memory.data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
              : MPI_Recv(memory.data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  if (rank == 1) CHECK(memory.contents() == sent);
  if (!counted || memory.kind == Kind::host) return counted;
  const int direction = rank == 0 ? CUDA_DOUBLE_D2H : CUDA_DOUBLE_H2D;
  CHECK_EQ(counted->bytes[direction], length);
  CHECK_EQ(counted->copies[direction], all_copies(*counted));
  CHECK(counted->copies[direction] >= 4 && counted->copies[direction] <= 64);
  CHECK_EQ(counted->pageable_copies, can_pin() ? 0 : counted->copies[direction]);
  return counted;
}

}  // namespace

// The message has more pieces than a rank has slots.
TEST(the_receiver_copies_in_while_the_sender_copies_out) {
  const bool is_network = std::getenv("WEFT_TRANSPORTS") != nullptr;
  const auto counted = transfer(Kind::device, Kind::device, (is_network ? 64 : 17) * MiB);
  if (!counted) return;
  long long last_out = counted->last_ns[CUDA_DOUBLE_D2H];
  MPI_Bcast(&last_out, 1, MPI_LONG_LONG, 0, MPI_COMM_WORLD);
  if (rank == 1) CHECK(counted->first_ns[CUDA_DOUBLE_H2D] < last_out);
}

// A receiver on the host asks for all pieces at once, so their number does not depend on timing.
TEST(several_pieces_are_in_flight) {
  const auto counted = transfer(Kind::device, Kind::host, 5 * MiB + 1);
  if (counted && rank == 0 && can_pin()) CHECK(counted->most_in_flight >= 4);
}

TEST(from_the_host) { transfer(Kind::host, Kind::device, 5 * MiB - 1); }

// Each rank needs pinned memory to send and to receive, and the receives are posted in the opposite order.
TEST(a_flood_takes_bounded_pinned_memory) {
  constexpr int messages = 24, length = 600 * KiB;
  const Memory from(pattern(rank, messages * length)), into(messages * length);
  std::vector<MPI_Request> requests(2 * messages);
  for (int tag = 0; tag < messages; ++tag)
    MPI_Isend(from.data + tag * length, length, MPI_BYTE, peer(), tag, MPI_COMM_WORLD, &requests[tag]);
  for (int tag = messages - 1; tag >= 0; --tag)
    MPI_Irecv(into.data + tag * length, length, MPI_BYTE, peer(), tag, MPI_COMM_WORLD,
              &requests[messages + tag]);
  const auto check_bound = [] {
    if (const auto now = counts()) CHECK(now->pinned_bytes <= 33 * MiB);
  };
  for (MPI_Request& request : requests) {
    check_bound();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  check_bound();
  CHECK(into.contents() == pattern(peer(), messages * length));
}
