// Threads that have no current context use GPU buffers at the same time.
#include <thread>
#include <vector>

#include "cuda/support.hpp"

using namespace test;

const ThreadLevel level(MPI_THREAD_MULTIPLE);

namespace {

constexpr Kind kinds[] = {Kind::device, Kind::device, Kind::pool, Kind::managed};

void without_context(const std::function<void()>& call) {
  CUcontext own = nullptr, left = nullptr;
  CU(cuCtxPopCurrent_v2(&own));
  call();
  CU(cuCtxGetCurrent(&left));
  CHECK(left == nullptr);
  CU(cuCtxPushCurrent_v2(own));
}

void on_each_thread(const std::function<void(int index)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(std::size(kinds));
  for (int index = 0; index < std::ssize(kinds); ++index)
    threads.emplace_back([&body, index] {
      use_primary_context();
      body(index);
    });
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

TEST(messages) {
  on_each_thread([](int index) {
    for (int round = 0; round < 3; ++round) {
      const Memory from(MiB, kinds[index]), into(MiB, kinds[index]);
      check_exchanges(from.data, into.data, without_context, index);
    }
  });
}

TEST(reductions) {
  MPI_Comm comms[std::size(kinds)];
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  on_each_thread([&](int index) {
    for (const int length : {64, 300 * KiB}) {
      const Bytes own = rank == 0 ? pattern(index, length) : Bytes(length, 0);
      const Memory from(own, kinds[index]), into(length, kinds[index]);
      without_context(
          [&] { MPI_Allreduce(from.data, into.data, length / 8, MPI_UINT64_T, MPI_SUM, comms[index]); });
      CHECK(into.contents() == pattern(index, length));
    }
  });
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}
