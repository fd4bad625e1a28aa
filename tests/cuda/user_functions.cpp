// The program's own functions get host pointers, whatever memory the buffers are in.
#include <algorithm>

#include "cuda/support.hpp"
#include "mpi/io/scratch_file.hpp"

using namespace test;

namespace {

constexpr Kind kinds[] = {Kind::device, Kind::managed};

void check_on_host(const void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* value = &type;
  CU(cuPointerGetAttributes(1, &attribute, &value, address_of(pointer)));
  CHECK(type == 0 || type == CU_MEMORYTYPE_HOST);
}

// It is associative and not commutative, so the result is the data of rank 0.
void keep_left(void* in, void* inout, int* count, MPI_Datatype*) {
  check_on_host(in);
  check_on_host(inout);
  std::copy_n(static_cast<char*>(in), *count, static_cast<char*>(inout));
}

Bytes inverted(Bytes bytes) {
  for (char& byte : bytes) byte = static_cast<char>(~byte);
  return bytes;
}

int read_inverted(void* user, MPI_Datatype, int count, void* stored, MPI_Offset position, void*) {
  check_on_host(user);
  inverted({static_cast<char*>(stored), size_t(count)}).copy(static_cast<char*>(user) + position, count);
  return MPI_SUCCESS;
}

int write_inverted(void* user, MPI_Datatype, int count, void* stored, MPI_Offset position, void*) {
  check_on_host(user);
  inverted({static_cast<char*>(user) + position, size_t(count)}).copy(static_cast<char*>(stored), count);
  return MPI_SUCCESS;
}

int one_byte(MPI_Datatype, MPI_Aint* extent, void*) {
  *extent = 1;
  return MPI_SUCCESS;
}

}  // namespace

TEST(an_operation) {
  MPI_Op op;
  MPI_Op_create(keep_left, false, &op);
  for (const Kind kind : kinds)
    for (const int length : {10, MiB}) {
      const Memory from(pattern(rank, length), kind), into(length, kind);
      MPI_Allreduce(from.data, into.data, length, MPI_CHAR, op, MPI_COMM_WORLD);
      CHECK(into.contents() == pattern(0, length));
      store(into.data, pattern(2, length));
      MPI_Reduce_local(from.data, into.data, length, MPI_CHAR, op);
      CHECK(into.contents() == pattern(rank, length));
    }
  MPI_Op_free(&op);
}

TEST(a_data_representation) {
  constexpr int length = 5000;
  MPI_Register_datarep("inverted", read_inverted, write_inverted, one_byte, nullptr);
  for (const Kind kind : kinds) {
    const ScratchFile file;
    MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "inverted", MPI_INFO_NULL);
    const Memory memory(pattern(rank, length), kind);
    MPI_File_write_at_all(file, rank * length, memory.data, length, MPI_CHAR, MPI_STATUS_IGNORE);
    sync_barrier_sync(file);
    CHECK(file.contents() == inverted(pattern(0, length) + pattern(1, length)));
    // The file ends in the middle of this read.
    MPI_File_read_at(file, 2 * length - 100, memory.data, length, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(memory.contents() ==
          pattern(rank, length).replace(0, 100, pattern(1, length).substr(length - 100)));
  }
}
