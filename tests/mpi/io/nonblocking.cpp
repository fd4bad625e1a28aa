// ranks: 1 2
// labels: threads
// Large nonblocking independent accesses, which the progress thread does. The pwrite here replaces libc's.
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <numeric>
#include <thread>
#include <vector>

#include "scratch_file.hpp"

namespace {

constexpr int count = 1 << 18;

std::atomic<bool> is_disk_stalled, is_disk_full;
std::atomic<long> writes_begun, bytes_written;

template <class Condition>
void await(const Condition& holds) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!holds()) {
    CHECK(std::chrono::steady_clock::now() < limit);
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

std::vector<int> numbers() {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), test::rank * count);
  return values;
}

void view_own_part(MPI_File file, const char* representation = "native") {
  MPI_File_set_view(file, MPI_Offset{8} * count * test::rank, MPI_INT, MPI_INT, representation,
                    MPI_INFO_NULL);
  writes_begun = bytes_written = 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] ssize_t pwrite(int file, const void* data, std::size_t size,
                                                         off_t offset) {
  ++writes_begun;
  await([] { return !is_disk_stalled; });
  if (is_disk_full) return errno = ENOSPC, -1;
  const ssize_t put = syscall(SYS_pwrite64, file, data, size, offset);
  bytes_written += put;
  return put;
}

TEST(writes_return_at_once_and_complete_outside_mpi) {
  for (const char* representation : {"native", "external32"}) {
    const ScratchFile file;
    view_own_part(file, representation);
    const std::vector<int> out = numbers();
    MPI_Request requests[2];
    is_disk_stalled = true;
    for (MPI_Request& request : requests) MPI_File_iwrite(file, out.data(), count, MPI_INT, &request);
    is_disk_stalled = false;
    await([] { return bytes_written == 8 * count; });
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    CHECK_EQ(count_in(statuses[1], MPI_INT), count);
    std::vector<int> in(count);
    MPI_File_iread_at(file, count, in.data(), count, MPI_INT, requests);
    MPI_Wait(requests, statuses);
    CHECK(in == out && count_in(statuses[0], MPI_INT) == count);
  }
}

TEST(the_wait_returns_the_error) {
  const ScratchFile file;
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  const std::vector<int> out = numbers();
  MPI_Request request;
  is_disk_full = true;
  CHECK_EQ(MPI_File_iwrite_shared(file, out.data(), count, MPI_INT, &request), MPI_SUCCESS);
  CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
  is_disk_full = false;
}

TEST(closing_waits_for_a_freed_request) {
  const std::vector<int> out = numbers();
  for (const bool has_begun : {false, true}) {
    std::thread slow_disk;
    {
      const ScratchFile file;
      view_own_part(file);
      MPI_Request request;
      is_disk_stalled = true;
      MPI_File_iwrite(file, out.data(), count, MPI_INT, &request);
      MPI_Request_free(&request);
      await([&] { return !has_begun || writes_begun > 0; });
      slow_disk = std::thread([] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        is_disk_stalled = false;
      });
    }
    CHECK_EQ(bytes_written.load(), 4 * count);
    slow_disk.join();
  }
}

TEST(an_atomic_write_is_done_in_its_call) {
  const ScratchFile file;
  view_own_part(file);
  MPI_File_set_atomicity(file, 1);
  const std::vector<int> out = numbers();
  MPI_Request request;
  MPI_File_iwrite(file, out.data(), count, MPI_INT, &request);
  CHECK_EQ(bytes_written.load(), 4 * count);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}
