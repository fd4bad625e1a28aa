// ranks: 1 5
// Checks which system calls reach the file system, and what happens when they fail. The functions defined
// here replace libc's: they count the calls, and fail as `disk` says.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <string>
#include <string_view>
#include <vector>

#include "scratch_file.hpp"

namespace {

struct Disk {
  std::size_t most_at_once = SIZE_MAX;
  off_t full_from = INT64_MAX;
  int error = ENOSPC;
  bool interrupts = false;  // every second call fails with EINTR
  bool is_nfs = false;      // but refuses all accesses with O_DIRECT, as a FUSE server may
  bool has_fallocate = true;
  bool checks_permissions = false;
  int flush_error = 0;
  long bytes_read = 0, writes = 0, unaligned_writes = 0, unflushed_writes = 0, flushes = 0, refusals = 0;
  long directory_flushes = 0;
  bool is_direct = false, was_interrupted = false;
} disk;

long failure(int number) {
  errno = number;
  return -1;
}

template <class... Arguments>
long system_call(long number, Arguments... arguments) {
  if (disk.interrupts && (disk.was_interrupted = !disk.was_interrupted)) return failure(EINTR);
  if (disk.is_direct && (number == SYS_pread64 || number == SYS_pwrite64)) {
    ++disk.refusals;
    return failure(EINVAL);
  }
  return syscall(number, arguments...);
}

long total_of(long own) {
  MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  return own;
}

void check_names(int code, int error_class, const std::string& name) {
  CHECK_ERROR(code, error_class);
  char message[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, message, &length);
  CHECK(std::string(message).find(name) != std::string::npos);
}

// Each rank sees every size-th int.
void interleave(MPI_File file) {
  MPI_Datatype column;
  MPI_Type_create_resized(MPI_INT, 0, 4 * test::size, &column);
  MPI_Type_commit(&column);
  MPI_File_set_view(file, 4 * test::rank, MPI_INT, column, "native", MPI_INFO_NULL);
  MPI_Type_free(&column);
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" ssize_t pwrite(int file, const void* data, std::size_t size, off_t offset) {
  ++disk.writes;
  disk.unaligned_writes += offset % 4096 != 0;
  ++disk.unflushed_writes;
  if (offset >= disk.full_from) return failure(disk.error);
  size = std::min({size, disk.most_at_once, static_cast<std::size_t>(disk.full_from - offset)});
  return system_call(SYS_pwrite64, file, data, size, offset);
}

extern "C" ssize_t pread(int file, void* into, std::size_t size, off_t offset) {
  const ssize_t got = system_call(SYS_pread64, file, into, std::min(size, disk.most_at_once), offset);
  disk.bytes_read += got;
  return got;
}

extern "C" int fdatasync(int) {
  ++disk.flushes;
  disk.unflushed_writes = 0;
  return static_cast<int>(disk.flush_error ? failure(disk.flush_error)
                                           : std::min(system_call(SYS_getpid), 0L));
}

extern "C" int fsync(int file) {
  struct stat status {};
  disk.directory_flushes += fstat(file, &status) == 0 && S_ISDIR(status.st_mode);
  return 0;
}

extern "C" int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const unsigned permissions = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
  va_end(rest);
  // The tests may run as root, whom permissions do not bind.
  if (struct stat status{}; disk.checks_permissions && (flags & O_WRONLY) && stat(path, &status) == 0 &&
                            !(status.st_mode & S_IWUSR))
    return static_cast<int>(failure(EACCES));
  const bool is_ours = std::string_view(path).find("weft-test-io") != std::string_view::npos;
  return static_cast<int>(is_ours ? system_call(SYS_openat, AT_FDCWD, path, flags, permissions)
                                  : syscall(SYS_openat, AT_FDCWD, path, flags, permissions));
}

extern "C" int unlink(const char* path) noexcept {
  return static_cast<int>(system_call(SYS_unlinkat, AT_FDCWD, path, 0));
}

extern "C" int ftruncate(int file, off_t size) noexcept {
  return static_cast<int>(system_call(SYS_ftruncate, file, size));
}

extern "C" int fallocate(int file, int mode, off_t offset, off_t size) {
  return static_cast<int>(disk.has_fallocate ? system_call(SYS_fallocate, file, mode, offset, size)
                                             : failure(EOPNOTSUPP));
}

extern "C" int statx(int at, const char* path, int flags, unsigned mask, struct statx* status) noexcept {
  // Calls on a path never fail: Weft repeats one together with the call on the descriptor, so failing every
  // second call would loop for ever.
  return static_cast<int>(*path ? syscall(SYS_statx, at, path, flags, mask, status)
                                : system_call(SYS_statx, at, path, flags, mask, status));
}

extern "C" int fstatfs(int file, struct statfs* facts) noexcept {
  const long result = system_call(SYS_fstatfs, file, facts);
  if (disk.is_nfs) facts->f_type = 0x6969;
  return static_cast<int>(result);
}

// No test here has file locks, as on a network file system that was mounted without them.
extern "C" int flock(int, int) noexcept {
  errno = ENOLCK;
  return -1;
}

extern "C" int fcntl(int file, int command, ...) {
  // MPI_Init takes a lock on the node's shared memory.
  if (test::size > 0 &&
      (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK || command == F_OFD_SETLKW))
    return flock(file, command);
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (command == F_SETFL && (disk.is_direct || (reinterpret_cast<long>(argument) & O_DIRECT))) {
    disk.is_direct = !disk.is_direct;
    return 0;
  }
  return static_cast<int>(syscall(SYS_fcntl, file, command, argument));
}

#pragma GCC visibility pop

TEST(small_pieces_become_few_aligned_writes_and_are_read_once) {
  const ScratchFile file;
  std::vector<int> values(1 << 16, test::rank);
  interleave(file);
  disk = {};
  MPI_File_write_all(file, values.data(), 1 << 16, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(total_of(disk.writes) > 0 && total_of(disk.writes) <= 2 * test::size);
  CHECK_EQ(disk.unaligned_writes, 0);

  // All the same ints, then ranges that overlap their neighbours' by half.
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  for (const int shift : {0, 1 << 15}) {
    disk = {};
    MPI_File_read_at_all(file, test::rank * shift, values.data(), 1 << 16, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(total_of(disk.bytes_read), 4 * ((test::size - 1) * shift + (1 << 16)));
    for (int at = 0; at < 1 << 16; ++at) CHECK_EQ(values[at], (test::rank * shift + at) % test::size);
  }
}

TEST(closing_flushes_what_was_created_resized_or_written) {
  const std::string name = scratch_name();
  MPI_File file;
  const auto open_and_write = [&](int amode, int count) {
    disk = {};
    MPI_File_open(MPI_COMM_WORLD, name.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR | amode, MPI_INFO_NULL,
                  &file);
    MPI_File_write_at_all(file, test::rank, "x", count, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(disk.flushes == 0 && !disk.is_direct);
  };
  open_and_write(0, 0);
  MPI_File_close(&file);
  CHECK(total_of(disk.flushes) == 1 && total_of(disk.directory_flushes) == 1);
  for (const auto change_size : {MPI_File_preallocate, MPI_File_set_size}) {
    open_and_write(0, 0);
    change_size(file, 100);
    MPI_File_close(&file);
    CHECK(total_of(disk.flushes) == 1 && disk.directory_flushes == 0);
  }
  for (const int count : {0, 1}) {
    open_and_write(0, count);
    CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
    CHECK_EQ(disk.unflushed_writes, 0);
    CHECK_EQ(total_of(disk.flushes), count);  // one aggregator has written it all
  }
  open_and_write(0, 1);
  disk.flush_error = EDQUOT;
  check_names(MPI_File_close(&file), MPI_ERR_QUOTA, name);
  open_and_write(MPI_MODE_DELETE_ON_CLOSE, 1);
  MPI_File_close(&file);
  CHECK_EQ(disk.flushes, 0);
}

TEST(all_ranks_open_a_new_file_that_the_umask_makes_read_only) {
  disk = {.checks_permissions = true};
  const mode_t before = umask(0277);
  const ScratchFile file(MPI_MODE_WRONLY);
  umask(before);
  CHECK(std::filesystem::status(file.name).permissions() == std::filesystem::perms::owner_read);
  MPI_File_write_at(file, test::rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
  CHECK(file.contents() == std::string(test::size, 'x'));
}

TEST(interrupted_calls_are_repeated) {
  disk = {.interrupts = true};
  {
    const ScratchFile file;
    MPI_File_preallocate(file, 100);
    MPI_File_set_size(file, test::size);
    MPI_File_write_at(file, test::rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    sync_barrier_sync(file);
    CHECK(read_text(file, 0, 100, MPI_File_read_at_all) == std::string(test::size, 'x'));
  }
  disk = {};
}

TEST(direct_access_is_given_up_once_it_is_refused) {
  disk = {.is_nfs = true};
  const ScratchFile file;
  CHECK(disk.is_direct);
  MPI_File_write_at(file, test::rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
  sync_barrier_sync(file);
  CHECK(read_text(file, 0, 100) == std::string(test::size, 'x'));
  CHECK_EQ(disk.refusals, 1);
}

TEST(preallocating_without_fallocate_keeps_the_data_and_fills_the_holes) {
  disk = {.has_fallocate = false};
  const ScratchFile file;
  if (test::rank == 0) MPI_File_write_at(file, 5'000'000, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_preallocate(file, 6'000'000);
  CHECK_EQ(size_of(file), 6'000'000);
  CHECK(read_text(file, 4'999'999, 3) == std::string("\0x\0", 3));
  CHECK_EQ(total_of(disk.writes), 3);
}

TEST(short_reads_and_writes_are_continued) {
  const ScratchFile file;
  const std::vector<int> out(3000, test::rank + 1);
  std::vector<int> in(out.size());
  interleave(file);
  disk = {.most_at_once = 777};
  MPI_File_write_at_all(file, 0, out.data(), 3000, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_read_at(file, 0, in.data(), 3000, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(in == out);
}

TEST(interleaved_writers_need_no_file_locks) {
  const ScratchFile file;
  const std::vector<int> out(500, test::rank + 1);
  std::vector<int> in(3 * out.size() * test::size);
  disk = {};
  interleave(file);
  MPI_File_write(file, out.data(), 500, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_write_all(file, out.data(), 500, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_set_atomicity(file, 1);
  MPI_File_write(file, out.data(), 500, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_File_read(file, in.data(), 1500 * test::size, MPI_INT, MPI_STATUS_IGNORE);
  for (int at = 0; at < 1500 * test::size; ++at) CHECK_EQ(in[at], at % test::size + 1);
}

TEST(a_full_disk_fails_on_all_ranks_and_the_file_stays_usable) {
  const ScratchFile file;
  const std::vector<int> values(3000);
  interleave(file);
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  disk = {.full_from = 11000 * test::size};
  check_names(MPI_File_write_at_all(file, 0, values.data(), 3000, MPI_INT, MPI_STATUS_IGNORE),
              MPI_ERR_NO_SPACE, file.name);
  disk.error = EDQUOT;
  check_names(MPI_File_write_at(file, 2999, values.data(), 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_QUOTA,
              file.name);
  disk.error = EACCES;
  MPI_Request request;
  MPI_File_iwrite_at_all(file, 0, values.data(), 3000, MPI_INT, &request);
  check_names(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_ACCESS, file.name);
  disk = {};
  CHECK_EQ(MPI_File_write_all(file, values.data(), 3000, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

TEST(opening_fails_alike_on_all_ranks) {
  const std::string name = scratch_name(), folder = std::filesystem::temp_directory_path();
  MPI_File file;
  const auto open = [&](const std::string& path, int amode) {
    return MPI_File_open(MPI_COMM_WORLD, path.c_str(), amode, MPI_INFO_NULL, &file);
  };
  check_names(open(name, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, name);
  check_names(open(folder, MPI_MODE_RDWR), MPI_ERR_BAD_FILE, folder);
  check_names(MPI_File_delete(name.c_str(), MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, name);
  CHECK_ERROR(open(name, test::rank == test::size - 1 ? MPI_MODE_CREATE : MPI_MODE_RDWR | MPI_MODE_CREATE),
              MPI_ERR_AMODE);
  if (test::size > 1)
    CHECK_ERROR(open(name, test::rank == 0 ? MPI_MODE_RDWR : MPI_MODE_WRONLY), MPI_ERR_NOT_SAME);
  CHECK(file == MPI_FILE_NULL);

  CHECK_EQ(open(name, MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_SUCCESS);
  int value = 0;
  check_names(MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS, name);
  MPI_File_close(&file);
  check_names(open(name, MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, name);
  CHECK_EQ(open(name, MPI_MODE_RDONLY), MPI_SUCCESS);
  check_names(MPI_File_write_all(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY, name);
  MPI_File_close(&file);
  if (test::rank == 0) CHECK_EQ(MPI_File_delete(name.c_str(), MPI_INFO_NULL), MPI_SUCCESS);
}

TEST(one_ranks_mistake_leaves_no_other_waiting) {
  const ScratchFile file;
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  const bool is_odd = test::rank == test::size - 1;
  const int places[] = {1, 0};
  MPI_Datatype backwards;
  MPI_Type_create_indexed_block(2, 1, places, MPI_INT, &backwards);
  MPI_Type_commit(&backwards);
  CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, is_odd ? backwards : MPI_INT, "native", MPI_INFO_NULL),
              MPI_ERR_IO);
  CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, is_odd ? "none" : "native", MPI_INFO_NULL),
              MPI_ERR_UNSUPPORTED_DATAREP);
  CHECK_ERROR(MPI_File_write_at_all(file, is_odd ? -1 : 0, places, 2, MPI_INT, MPI_STATUS_IGNORE),
              MPI_ERR_ARG);
  CHECK_ERROR(MPI_File_write_at_all(file, is_odd ? INT64_MAX : 0, places, 2, MPI_INT, MPI_STATUS_IGNORE),
              MPI_ERR_ARG);
  CHECK_ERROR(MPI_File_write_all_end(file, places, MPI_STATUS_IGNORE), MPI_ERR_IO);
  MPI_Type_free(&backwards);
}

#ifndef WEFT_SANITIZED
TEST(a_rank_without_memory_for_its_window_leaves_no_other_waiting) {
  if (test::size == 1) return;
  disk = {};
  const ScratchFile file;
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "cb_buffer_size", "1G");
  MPI_Info_set(hints, "cb_nodes", "1");
  MPI_File_set_info(file, hints);
  MPI_Info_free(&hints);
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * getpagesize() + (256 << 20), before.rlim_max};
  if (test::rank == 0) setrlimit(RLIMIT_AS, &tight);
  rlimit now{};
  getrlimit(RLIMIT_AS, &now);
  if (total_of(now.rlim_cur == tight.rlim_cur) == 0) return;  // qemu-user ignores this limit
  CHECK_ERROR(MPI_File_write_at_all(file, MPI_Offset{test::rank} << 30, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
              MPI_ERR_NO_MEM);
  setrlimit(RLIMIT_AS, &before);
  CHECK_EQ(MPI_File_write_at_all(file, test::rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
  CHECK(file.contents() == std::string(test::size, 'x'));
}
#endif
