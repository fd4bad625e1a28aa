// ranks: 1 3
// Writes of many short runs, which go through a mapping of the file where that is safe.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "scratch_file.hpp"

namespace {

struct Disk {
  long writes = 0;
  bool truncates_after_a_write = false;  // as another process might; the next store then raises SIGBUS
  int error_after_a_write = 0;
  long type = 0;  // for statfs to report
} disk;

// The rank's blocks of `length` bytes, among `lanes` that are interleaved.
void view_lane(MPI_File file, int length, int lanes, int lane, MPI_Offset start = 0) {
  MPI_Datatype block, tile;
  MPI_Type_contiguous(length, MPI_CHAR, &block);
  MPI_Type_create_resized(block, 0, MPI_Aint{length} * lanes, &tile);
  MPI_Type_commit(&tile);
  MPI_File_set_view(file, start + MPI_Offset{lane} * length, MPI_CHAR, tile, "native", MPI_INFO_NULL);
  MPI_Type_free(&tile);
  MPI_Type_free(&block);
}

std::string letters(int size, int seed) {
  std::string text(size, 0);
  for (int at = 0; at < size; ++at) text[at] = static_cast<char>('a' + (at + at / 251 + seed) % 26);
  return text;
}

int write_text(MPI_File file, const std::string& text,
               decltype(MPI_File_write_at) write = MPI_File_write_at) {
  return write(file, 0, text.data(), static_cast<int>(text.size()), MPI_CHAR, MPI_STATUS_IGNORE);
}

// A file of this rank alone, whose view is 1000 runs of 8 bytes. Its errors are returned.
struct OwnFile {
  explicit OwnFile(int access = MPI_MODE_RDWR, MPI_Info hints = MPI_INFO_NULL) {
    MPI_File_open(MPI_COMM_SELF, name.c_str(), access | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, hints,
                  &handle);
    view_lane(handle, 8, 2, 0);
    disk = {};
  }
  OwnFile(const OwnFile&) = delete;
  ~OwnFile() {
    disk = {};
    MPI_File_close(&handle);
  }

  int write() const { return write_text(handle, text); }
  void check() const {
    std::ifstream stream(name, std::ios::binary);
    const std::string all(std::istreambuf_iterator<char>(stream), {});
    CHECK_EQ(all.size(), 2 * text.size() - 8);
    for (std::size_t at = 0; at < all.size(); ++at)
      CHECK_EQ(all[at], at % 16 < 8 ? text[at / 16 * 8 + at % 8] : 0);
  }

  const std::string name = scratch_name() + "." + std::to_string(test::rank), text = letters(8000, 0);
  MPI_File handle = MPI_FILE_NULL;
};

bool is_known_to_be_mapped() {
  struct statfs facts {};
  statfs(std::filesystem::temp_directory_path().c_str(), &facts);
  return facts.f_type == EXT4_SUPER_MAGIC || facts.f_type == XFS_SUPER_MAGIC || facts.f_type == TMPFS_MAGIC;
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" ssize_t pwrite(int file, const void* data, std::size_t size, off_t offset) {
  if (disk.writes++ > 0 && disk.error_after_a_write != 0) return errno = disk.error_after_a_write, -1;
  const ssize_t put = syscall(SYS_pwrite64, file, data, size, offset);
  if (disk.writes == 1 && disk.truncates_after_a_write && size == 1) CHECK(ftruncate(file, 0) == 0);
  return put;
}

extern "C" int fstatfs(int file, struct statfs* facts) noexcept {
  const long result = syscall(SYS_fstatfs, file, facts);
  if (disk.type != 0) facts->f_type = disk.type;
  return static_cast<int>(result);
}

#pragma GCC visibility pop

// A thread of rank 0 writes one more lane with plain system calls, while the ranks extend the file.
TEST(random_lanes_leave_another_writers_bytes_alone) {
  std::mt19937 random(16);
  for (int round = 0; round < 13; ++round) {
    const int length = 1 + static_cast<int>(random() % (2 << round)), lanes = test::size + 1;
    const int blocks = 1 + static_cast<int>(random() % std::min(20'000, 400'000 / length));
    const int start = static_cast<int>(random() % 5000), other_blocks = std::min(blocks, 2000) - 1;
    const ScratchFile file;
    view_lane(file, length, lanes, test::rank, start);
    const auto offset_of = [&](int lane, int block) { return start + (block * lanes + lane) * length; };
    const std::string own = letters(length * blocks, test::rank), others(length, '#');
    std::thread other_writer([&] {
      const int plain = open(file.name.c_str(), O_WRONLY);
      for (int block = 0; test::rank == 0 && block < other_blocks; ++block)
        CHECK_EQ(
            syscall(SYS_pwrite64, plain, others.data(), others.size(), off_t{offset_of(test::size, block)}),
            length);
      close(plain);
    });
    write_text(file, own, round % 3 ? MPI_File_write_at : MPI_File_write_at_all);
    other_writer.join();

    std::string expected(offset_of(test::size, blocks - 1), 0);
    for (int lane = 0; lane < test::size; ++lane) {
      const std::string text = letters(length * blocks, lane);
      for (int block = 0; block < blocks; ++block)
        expected.replace(offset_of(lane, block), length, text, block * length, length);
    }
    for (int block = 0; block < other_blocks; ++block)
      expected.replace(offset_of(test::size, block), length, others);
    CHECK(file.contents() == expected);
    const int skip = static_cast<int>(random() % own.size());
    CHECK(read_text(file, skip, length * blocks + 100'000) == own.substr(skip));
  }
}

// Slices that are one run are transferred in place, beside the file access of a neighbouring window.
TEST(an_aggregator_overlaps_many_windows) {
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "cb_nodes", "1");
  MPI_Info_set(hints, "cb_buffer_size", "128K");
  for (const int length : {100, 30'000, 50'000, 200'000}) {
    const ScratchFile file;
    MPI_File_set_info(file, hints);
    view_lane(file, length, test::size, test::rank);
    const std::string own = letters(600'000, test::rank);
    write_text(file, own, MPI_File_write_at_all);
    CHECK(read_text(file, 0, 600'000, MPI_File_read_at_all) == own);
    CHECK(read_text(file, 0, 600'000) == own);
  }
  MPI_Info_free(&hints);
}

// Each rank of a node starts such a write at another place.
TEST(long_writes_are_whole_and_only_mapped_ones_are_reordered) {
  const std::string text = letters((3 << 20) + 1234, test::rank);
  for (const int length : {7, 3000}) {
    const ScratchFile file;
    view_lane(file, length, test::size + 1, test::rank);
    CHECK_EQ(write_text(file, text), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(read_text(file, 0, static_cast<int>(text.size())) == text);
    view_lane(file, length, test::size + 1, test::size);
    CHECK(read_text(file, 0, 3'000'000) == std::string(3'000'000, 0));
  }
  const OwnFile file;
  MPI_File_set_view(file.handle, 0, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
  CHECK_EQ(write_text(file.handle, text), MPI_SUCCESS);
  CHECK_EQ(disk.writes, 1);
}

TEST(runs_beyond_the_first_mapping_and_beyond_4_gib) {
  const OwnFile file;
  for (const MPI_Offset start : {0LL, (32LL << 20) - 5000, 5LL << 30, 1LL}) {
    view_lane(file.handle, 8, 2, 0, start);
    CHECK_EQ(file.write(), MPI_SUCCESS);
    CHECK(read_text(file.handle, 0, 8000) == file.text);
  }
  CHECK_EQ(size_of(file.handle), (5LL << 30) + 15992);
}

TEST(short_runs_need_few_system_calls_and_set_the_modification_time) {
  for (const int access : {MPI_MODE_RDWR, MPI_MODE_WRONLY}) {
    const OwnFile file(access);
    file.write();
    CHECK(disk.writes < 10 || !is_known_to_be_mapped());
    const auto yesterday = std::filesystem::last_write_time(file.name) - std::chrono::hours(24);
    std::filesystem::last_write_time(file.name, yesterday);
    file.write();
    CHECK(std::filesystem::last_write_time(file.name) > yesterday);
    file.check();
  }
  std::ifstream maps("/proc/self/maps");
  CHECK(std::string(std::istreambuf_iterator<char>(maps), {}).find("weft-test-io") == std::string::npos);
}

TEST(no_mapping_on_shared_file_systems_or_against_the_hint) {
  constexpr long lustre = 0x0BD00BD0, gpfs = 0x47504653, fuse = 0x65735546;
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mapped_writes", "false");
  for (const long type : {0L, long{NFS_SUPER_MAGIC}, lustre, gpfs, fuse}) {
    disk.type = type;
    const OwnFile file(MPI_MODE_RDWR, type == 0 ? hints : MPI_INFO_NULL);
    file.write();
    CHECK(disk.writes >= 1000);
    file.check();
  }
  MPI_Info_free(&hints);
}

TEST(a_bus_error_becomes_plain_writes_or_their_error) {
  sigset_t bus_error, after;
  sigemptyset(&bus_error);
  sigaddset(&bus_error, SIGBUS);
  for (const int how : {SIG_BLOCK, SIG_UNBLOCK}) {
    pthread_sigmask(how, &bus_error, nullptr);
    const OwnFile file;
    disk = {.truncates_after_a_write = true, .error_after_a_write = ENOSPC};
    CHECK_ERROR(file.write(), MPI_ERR_NO_SPACE);
    for (const bool truncates : {true, false}) {
      std::filesystem::resize_file(file.name, 0);
      disk = {.truncates_after_a_write = truncates};
      CHECK_EQ(file.write(), MPI_SUCCESS);
      file.check();
    }
    pthread_sigmask(SIG_BLOCK, nullptr, &after);
    CHECK_EQ(sigismember(&after, SIGBUS), how == SIG_BLOCK);
  }
}

// tests/tools/test_file_systems.py provides the disk, of 256 KiB.
TEST(a_disk_that_really_fills_up) {
  const char* folder = std::getenv("TEST_SMALL_DISK");
  if (!folder) return;
  setenv("TMPDIR", folder, 1);
  const ScratchFile file;
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  view_lane(file, 8, test::size + 1, test::rank);
  const std::string fitting = letters(8000, test::rank);
  for (const auto write : {MPI_File_write_at, MPI_File_write_at_all}) {
    CHECK_ERROR(write_text(file, letters(200'000, 9), write), MPI_ERR_NO_SPACE);
    MPI_File_set_size(file, 0);
    CHECK_EQ(write_text(file, fitting, write), MPI_SUCCESS);
    CHECK(read_text(file, 0, 8000) == fitting);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// The program's buffer has a page of an empty file, which its handler then fills.
TEST(the_programs_own_bus_error_reaches_its_handler) {
  if (!is_known_to_be_mapped()) return;
  const OwnFile file;
  static const int empty = memfd_create("empty", 0), page = getpagesize();
  static std::atomic<int> faults;
  struct sigaction own = {}, before = {};
  own.sa_handler = [](int) { faults += ftruncate(empty, page) == 0; };
  sigaction(SIGBUS, &own, &before);
  void* buffer = mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mmap(buffer, page, PROT_READ, MAP_SHARED | MAP_FIXED, empty, 0) == buffer);
  for (int round = 0; round < 2; ++round)
    CHECK_EQ(MPI_File_write_at(file.handle, 0, buffer, 2 * page, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
  struct sigaction after {};
  sigaction(SIGBUS, &before, &after);
  CHECK(faults == 1 && after.sa_handler == own.sa_handler);
  munmap(buffer, 2 * page);
  close(empty);
}

TEST(the_limit_on_a_files_size_holds) {
  const OwnFile file;
  std::filesystem::resize_file(file.name, 100'000);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{10'000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const int result = file.write();
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  CHECK_ERROR(result, MPI_ERR_IO);
}

#ifndef WEFT_SANITIZED
TEST(no_address_space_for_a_mapping_is_no_error) {
  const OwnFile file;
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * getpagesize() + (4 << 20), before.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const int result = file.write();
  setrlimit(RLIMIT_AS, &before);
  CHECK_EQ(result, MPI_SUCCESS);
  file.check();
}
#endif
