// How many copies a transfer takes between two ranks of a node.
#include "cuda/support.hpp"

using namespace test;

namespace {

void check_one_device_copy(const std::optional<CudaDoubleCounts>& counted, int length) {
  if (!counted) return;
  CHECK_EQ(all_copies(*counted), 1);
  CHECK_EQ(counted->bytes[CUDA_DOUBLE_D2D], length);
}

void check_no_copy(const std::optional<CudaDoubleCounts>& counted) {
  if (counted) CHECK_EQ(all_copies(*counted), 0);
}

}  // namespace

TEST(a_large_message_is_one_device_copy) {
  constexpr int length = 64 * MiB, offset = 1000;
  const Memory memory(offset + length);
  char* const data = memory.data + (rank == 0 ? offset : 1);
  const Bytes sent = pattern(1, length);
  if (rank == 0) {
    store(data, sent);
    check_no_copy(counts_of([&] { MPI_Send(data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD); }));
  } else {
    check_one_device_copy(
        counts_of([&] { MPI_Recv(data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }),
        length);
    CHECK(load(data, length) == sent);
  }
}

TEST(a_message_to_self_is_one_device_copy) {
  const Memory from(pattern(2, MiB)), into(MiB);
  const auto counted = counts_of([&] {
    MPI_Sendrecv(from.data, MiB, MPI_BYTE, rank, 0, into.data, MiB, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  });
  check_one_device_copy(counted, MiB);
  CHECK(into.contents() == pattern(2, MiB));
}

TEST(a_large_put_or_get_is_one_device_copy) {
  constexpr int start = 512, displacement = 100;
  const Memory exposed(pattern(3, 2 * MiB)), origin(pattern(4, MiB));
  MPI_Win win;
  MPI_Win_create(exposed.data + start, 2 * MiB - start, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  Bytes expected = pattern(3, 2 * MiB);
  expected.replace(start + 8 * displacement, MiB, pattern(4, MiB));
  for (const bool is_put : {true, false}) {
    const auto counted = counts_of([&] {
      MPI_Win_fence(0, win);
      if (rank == 0 && is_put) MPI_Put(origin.data, MiB, MPI_BYTE, 1, displacement, MiB, MPI_BYTE, win);
      if (rank == 0 && !is_put) MPI_Get(origin.data, MiB, MPI_BYTE, 1, 0, MiB, MPI_BYTE, win);
      MPI_Win_fence(0, win);
    });
    rank == 0 ? check_one_device_copy(counted, MiB) : check_no_copy(counted);
  }
  CHECK(rank == 0 ? origin.contents() == expected.substr(start, MiB) : exposed.contents() == expected);
  MPI_Win_free(&win);
}
