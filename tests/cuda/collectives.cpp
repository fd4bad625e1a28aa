// In a node, large collectives copy from GPU to GPU. Reductions give the bits that they give on the host.
#include <random>
#include <vector>

#include "cuda/support.hpp"

using namespace test;

namespace {

constexpr int block = 512 * KiB;

// The first call only makes the buffers known to the other ranks, which map them from their second use on.
void check_device_to_device(const Memory& result, const Bytes& expected, bool receives,
                            const std::function<void()>& call) {
  call();
  if (receives) store(result.data, Bytes(result.length, 0));
  if (const auto counted = counts_of(call)) {
    CHECK_EQ(counted->bytes[CUDA_DOUBLE_D2D], receives ? result.length : 0);
    CHECK_EQ(counted->copies[CUDA_DOUBLE_D2D], all_copies(*counted));
  }
  CHECK(result.contents() == expected);
}

// Their sum depends on the order of the additions.
Bytes random_doubles(int count) {
  static const Bytes period = [] {
    std::mt19937 random(rank);
    std::vector<double> values(1009);
    for (double& value : values) value = std::normal_distribution(0.0, 1e6)(random);
    return Bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
  }();
  Bytes bytes;
  while (bytes.size() < count * sizeof(double)) bytes += period;
  return bytes.substr(0, count * sizeof(double));
}

// The result buffer is compared whole, so what a call leaves alone on the host must stay on a GPU too.
void check_same_bits(const std::function<void(const void* from, void* into, int count)>& reduce) {
  for (const int count : {12, 3000, 36000, 144000}) {
    const Bytes input = random_doubles(count), before = pattern(1, input.size());
    Bytes expected = before;
    reduce(input.data(), expected.data(), count);
    for (const Kind kind : {Kind::device, rank == 1 ? Kind::device : Kind::host}) {
      const Memory from(input, kind), into(before, kind);
      reduce(from.data, into.data, count);
      CHECK(into.contents() == expected);
    }
  }
}

}  // namespace

TEST(a_large_broadcast) {
  const Memory memory(pattern(rank, block));
  check_device_to_device(memory, pattern(1, block), rank != 1,
                         [&] { MPI_Bcast(memory.data, block, MPI_BYTE, 1, MPI_COMM_WORLD); });
}

TEST(a_large_allgather) {
  const Memory from(pattern(rank, block)), into(size * block);
  Bytes expected;
  for (int owner = 0; owner < size; ++owner) expected += pattern(owner, block);
  check_device_to_device(into, expected, true, [&] {
    MPI_Allgather(from.data, block, MPI_BYTE, into.data, block, MPI_BYTE, MPI_COMM_WORLD);
  });
}

TEST(a_large_alltoall) {
  const Memory from(pattern(rank, size * block)), into(size * block);
  Bytes expected;
  for (int owner = 0; owner < size; ++owner)
    expected += pattern(owner, size * block).substr(rank * block, block);
  check_device_to_device(into, expected, true, [&] {
    MPI_Alltoall(from.data, block, MPI_BYTE, into.data, block, MPI_BYTE, MPI_COMM_WORLD);
  });
}

TEST(a_short_allreduce_takes_one_copy_each_way) {
  const Memory from(Bytes(4000, 1)), into(4000);
  const auto counted =
      counts_of([&] { MPI_Allreduce(from.data, into.data, 1000, MPI_INT, MPI_SUM, MPI_COMM_WORLD); });
  CHECK(into.contents() == Bytes(4000, static_cast<char>(size)));
  if (!counted) return;
  CHECK(counted->copies[CUDA_DOUBLE_D2H] == 1 && counted->copies[CUDA_DOUBLE_H2D] == 1);
  CHECK(all_copies(*counted) == 2 && counted->pageable_copies == 0);
}

TEST(allreduce) {
  check_same_bits([](const void* from, void* into, int count) {
    MPI_Allreduce(from, into, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  });
}

TEST(nonblocking_allreduce) {
  check_same_bits([](const void* from, void* into, int count) {
    MPI_Request request;
    MPI_Iallreduce(from, into, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
}

TEST(reduce) {
  check_same_bits([](const void* from, void* into, int count) {
    MPI_Reduce(from, into, count, MPI_DOUBLE, MPI_SUM, 1, MPI_COMM_WORLD);
  });
}

TEST(reduce_scatter) {
  check_same_bits([](const void* from, void* into, int count) {
    MPI_Reduce_scatter_block(from, into, count / size, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  });
}

TEST(scans) {
  for (const auto scan : {MPI_Scan, MPI_Exscan})
    check_same_bits([&](const void* from, void* into, int count) {
      scan(from, into, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    });
}
