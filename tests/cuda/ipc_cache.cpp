// Rank 1 keeps mappings of rank 0's allocations. They save opens, never give old data, and get closed.
#include <deque>

#include "cuda/support.hpp"

using namespace test;

namespace {

void transfer(const Memory& memory, int messages) {
  static int seed = 0;
  const int length = static_cast<int>(memory.length);
  while (messages-- > 0) {
    const Bytes sent = pattern(++seed, length);
    if (rank == 0) {
      store(memory.data, sent);
      MPI_Ssend(memory.data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(memory.data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(memory.contents() == sent);
    }
  }
}

// Leaves rank 1 with a mapping of memory that has been freed.
void use_and_free() {
  const Memory memory(MiB);
  const auto counted = counts_of([&] { transfer(memory, 3); });
  if (counted && rank == 1) CHECK(counted->ipc_opens > 0);
}

bool has_no_mappings() {
  const auto now = counts();
  return !now || now->mappings == 0;
}

}  // namespace

TEST(many_messages_take_one_open) {
  const Memory memory(MiB);
  const double start = MPI_Wtime();
  const auto counted = counts_of([&] { transfer(memory, 20); });
  if (!counted || rank == 0) return;
  CHECK_EQ(counted->copies[CUDA_DOUBLE_D2D], 19);
  // A mapping expires if the machine stalls for a quarter of a second.
  CHECK(counted->ipc_opens >= 1 && counted->ipc_opens <= 1 + static_cast<int>(4 * (MPI_Wtime() - start)));
}

TEST(an_address_that_is_used_again_gives_the_new_data) {
  for (const int length : {MiB, 8 * MiB}) {
    const char* previous = nullptr;
    for (int round = 0; round < 3; ++round) {
      const Memory memory(length);
      if (counts() && rank == 0 && previous) CHECK(memory.data == previous);
      previous = memory.data;
      transfer(memory, 2);
    }
  }
}

TEST(the_owners_next_export_closes_mappings_of_freed_memory) {
  const Memory next(MiB);
  use_and_free();
  transfer(next, 1);
  if (const auto now = counts()) CHECK_EQ(now->stale_mappings, 0);
}

TEST(a_mapping_expires_while_the_importer_computes) {
  use_and_free();
  wait_until(has_no_mappings);
}

TEST(a_mapping_expires_while_the_importer_polls) {
  use_and_free();
  for (int found = 0; !has_no_mappings();) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

// With the default eager_limit, messages as short as these would not be mapped.
TEST(more_allocations_than_the_cache_holds) {
  std::deque<Memory> all;
  const auto counted = counts_of([&] {
    while (all.size() < 1100) transfer(all.emplace_back(2 * KiB), 2);
  });
  if (counted && rank == 1) CHECK(counted->ipc_opens >= 1000 && counted->mappings <= 1024);
  transfer(all.front(), 2);
}

// MPI_Finalize must close this one.
TEST(a_mapping_is_open_at_the_end) { use_and_free(); }
