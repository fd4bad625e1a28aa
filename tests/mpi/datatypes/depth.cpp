// Long chains of datatypes work on a small stack, and duplicating again and again takes no more memory.
// ranks: 2
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <numeric>
#include <string>
#include <vector>

#include "mpi/harness.hpp"

namespace {

const test::ThreadLevel level(MPI_THREAD_SERIALIZED);
constexpr int depth = 12'000;

void on_small_stack(void (*body)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 * 1024);
  pthread_t thread;
  const auto run = [](void* function) -> void* { return reinterpret_cast<void (*)()>(function)(), nullptr; };
  CHECK_EQ(pthread_create(&thread, &attributes, run, reinterpret_cast<void*>(body)), 0);
  pthread_join(thread, nullptr);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // mallinfo2 needs glibc 2.33
int heap_in_use() { return mallinfo().uordblks; }

void replace_by_duplicate(MPI_Datatype& type) {
  MPI_Datatype old = type;
  MPI_Type_dup(old, &type);
  MPI_Type_free(&old);
}

int combiner_of(MPI_Datatype type) {
  int integers = 0, addresses = 0, types = 0, combiner = 0;
  MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
  return combiner;
}

// Each level puts one 4-byte value before or after the level below. `slots` gets their positions in units
// of 4 bytes, in packing order.
MPI_Datatype nested_structs(std::vector<int>& slots) {
  std::vector<int> before, after{0};
  MPI_Datatype type;
  MPI_Type_dup(MPI_INT, &type);
  for (int height = 1; height < depth; ++height) {
    const int slot = 3 * height + height % 2, own = height % 3 == 0 ? 0 : 1, lengths[] = {1, 1};
    MPI_Datatype old = type, members[] = {old, old};
    MPI_Aint displacements[] = {0, 0};
    members[own] = height % 2 ? MPI_FLOAT : MPI_INT;
    displacements[own] = 4 * slot;
    (own == 0 ? before : after).push_back(slot);
    MPI_Type_create_struct(2, lengths, displacements, members, &type);
    MPI_Type_free(&old);
  }
  slots.assign(before.rbegin(), before.rend());
  slots.insert(slots.end(), after.begin(), after.end());
  MPI_Type_commit(&type);
  return type;
}

void use_nested_structs() {
  std::vector<int> slots, memory(3 * depth), packed(depth);
  std::iota(memory.begin(), memory.end(), 0);
  MPI_Datatype type = nested_structs(slots);
  const int other = 1 - test::rank, bytes = 4 * depth;

  MPI_Status status;
  MPI_Sendrecv(memory.data(), 1, type, other, 0, packed.data(), bytes, MPI_PACKED, other, 0, MPI_COMM_WORLD,
               &status);
  CHECK(packed == slots);
  int elements = 0;
  MPI_Status_set_elements(&status, type, depth / 3);
  MPI_Get_elements(&status, type, &elements);
  CHECK_EQ(elements, depth / 3);

  MPI_Aint position = 0;
  MPI_Pack_external("external32", memory.data(), 1, type, packed.data(), bytes, &position);
  for (int at = 0; at < depth; ++at) CHECK_EQ(__builtin_bswap32(packed[at]), slots[at]);

  MPI_Win win;
  MPI_Win_create(memory.data(), 3 * bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_fence(0, win);
  MPI_Get(packed.data(), bytes, MPI_BYTE, other, 0, 1, type, win);
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
  CHECK(packed == slots);

  const std::string path = "depth." + std::to_string(getpid());
  MPI_File file;
  CHECK_EQ(MPI_File_open(MPI_COMM_SELF, path.c_str(),
                         MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file),
           MPI_SUCCESS);
  MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
  MPI_Aint extent = 0;
  MPI_File_get_type_extent(file, type, &extent);
  CHECK_EQ(extent, 4 * (3 * depth - 1));
  MPI_File_write_at(file, 0, memory.data(), 1, type, MPI_STATUS_IGNORE);
  MPI_File_set_size(file, bytes / 3);
  std::vector<int> read(memory.size(), -1);
  MPI_File_read_at(file, 0, read.data(), 1, type, &status);
  MPI_File_close(&file);
  for (int at = 0; at < depth; ++at) CHECK_EQ(read[slots[at]], at < depth / 3 ? slots[at] : -1);
  MPI_Type_free(&type);
}

}  // namespace

TEST(duplicates_take_no_more_memory_and_decode_one_by_one) {
  MPI_Datatype type;
  MPI_Type_vector(2, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  const int before = heap_in_use();
  for (int i = 0; i < depth; ++i) replace_by_duplicate(type);
  CHECK(heap_in_use() < before + 100'000);

  const int values[] = {1, 2, 3};
  int got[2] = {};
  MPI_Sendrecv(values, 1, type, 0, 0, got, 2, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  CHECK(got[0] == 1 && got[1] == 3);

  int duplicates = 0;
  for (; combiner_of(type) == MPI_COMBINER_DUP; ++duplicates) {
    MPI_Datatype outer = type;
    MPI_Type_get_contents(outer, 0, 0, 1, nullptr, nullptr, &type);
    MPI_Type_free(&outer);
  }
  CHECK_EQ(duplicates, depth);
  CHECK_EQ(combiner_of(type), MPI_COMBINER_VECTOR);
  MPI_Type_free(&type);
}

TEST(nested_structs_are_used_and_freed_on_a_small_stack) { on_small_stack(use_nested_structs); }
