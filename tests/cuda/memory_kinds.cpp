// Every kind of CUDA memory, and buffers that the program has only just written.
#include "cuda/support.hpp"

using namespace test;

namespace {

constexpr Kind kinds[] = {Kind::host, Kind::device, Kind::managed, Kind::pinned, Kind::pool, Kind::vmm};

void swap_with_peer(const Memory& from, const Memory& into) {
  const int length = static_cast<int>(from.length);
  MPI_Sendrecv(from.data, length, MPI_BYTE, peer(), 0, into.data, length, MPI_BYTE, peer(), 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

// `fill` does not synchronize. It runs before a buffer's first use by MPI, and before later ones.
void check_unsynchronized(const std::function<void(const Memory&, char value)>& fill) {
  for (const Kind kind : {Kind::device, Kind::managed, Kind::pool, Kind::vmm})
    for (const int length : {8, MiB}) {
      const Memory from(length, kind), into(length, kind);
      for (const char value : {'a', 'b', 'c'}) {
        fill(into, '?');
        fill(from, value);
        swap_with_peer(from, into);
        CHECK(into.contents() == Bytes(length, value));
      }
    }
}

}  // namespace

TEST(messages_from_each_kind_to_each) {
  for (const Kind from : kinds)
    for (const Kind into : kinds) check_exchanges(from, into);
}

TEST(reductions_in_each_kind) {
  for (const Kind kind : kinds)
    for (const int length : {64, MiB}) {
      const Memory memory(rank == 0 ? Bytes(length, 0) : pattern(1, length), kind);
      MPI_Allreduce(MPI_IN_PLACE, memory.data, length / 8, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
      CHECK(memory.contents() == pattern(1, length));
    }
}

TEST(pinned_memory_needs_no_copy_by_the_driver) {
  const Memory from(pattern(rank, MiB), Kind::pinned), into(MiB, Kind::pinned);
  if (const auto counted = counts_of([&] { swap_with_peer(from, into); })) CHECK_EQ(all_copies(*counted), 0);
  CHECK(into.contents() == pattern(peer(), MiB));
}

TEST(a_host_buffer_of_which_a_part_is_pinned) {
  const Memory from(pattern(1, MiB)), into(MiB, Kind::host);
  CU(cuMemHostRegister_v2(into.data, MiB / 4, 0));
  int position = 0;
  MPI_Pack(from.data, MiB, MPI_BYTE, into.data, MiB, &position, MPI_COMM_SELF);
  CU(cuMemHostUnregister(into.data));
  CHECK(into.contents() == pattern(1, MiB));
}

TEST(right_after_a_copy_from_the_host) {
  check_unsynchronized([](const Memory& memory, char value) {
    CU(cuMemcpy(address_of(memory.data), address_of(Bytes(memory.length, value).data()), memory.length));
  });
}

TEST(right_after_a_copy_on_the_device) {
  const Memory source(MiB);
  check_unsynchronized([&](const Memory& memory, char value) {
    CU(cuMemsetD8_v2(address_of(source.data), value, memory.length));
    CU(cuMemcpy(address_of(memory.data), address_of(source.data), memory.length));
  });
}

TEST(right_after_a_fill) {
  check_unsynchronized([](const Memory& memory, char value) {
    CU(cuMemsetD8_v2(address_of(memory.data), value, memory.length));
  });
}
