// A double of a network file system that refuses O_DIRECT, with each rank on a node of its own. Writes stay
// in the rank's cache until it calls fdatasync, and reads come from a copy that only POSIX_FADV_DONTNEED
// renews.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <optional>
#include <string>
#include <utility>
#include <vector>

inline struct PrivateCache {
  bool is_on = false;  // for the one file that is opened next
  int descriptor = -1;
  std::optional<std::string> copy;
  std::vector<std::pair<off_t, std::string>> unwritten;

  std::string& contents() {
    if (copy) return *copy;
    copy.emplace(lseek(descriptor, 0, SEEK_END), 0);
    copy->resize(syscall(SYS_pread64, descriptor, copy->data(), copy->size(), off_t{0}));
    return *copy;
  }
} private_cache;

#pragma GCC visibility push(default)
// NOLINTBEGIN(misc-definitions-in-headers)

extern "C" int fstatfs(int file, struct statfs* facts) noexcept {
  const long result = syscall(SYS_fstatfs, file, facts);
  if (std::exchange(private_cache.is_on, false)) {
    private_cache.descriptor = file;
    facts->f_type = 0x6969;  // NFS
  }
  return static_cast<int>(result);
}

extern "C" int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (file != private_cache.descriptor) return static_cast<int>(syscall(SYS_fcntl, file, command, argument));
  errno = EINVAL;
  return -1;
}

extern "C" ssize_t pread(int file, void* into, std::size_t size, off_t offset) {
  if (file != private_cache.descriptor) return syscall(SYS_pread64, file, into, size, offset);
  const std::string& all = private_cache.contents();
  return static_cast<ssize_t>(all.copy(static_cast<char*>(into), size, std::min<off_t>(offset, all.size())));
}

extern "C" ssize_t pwrite(int file, const void* data, std::size_t size, off_t offset) {
  if (file != private_cache.descriptor) return syscall(SYS_pwrite64, file, data, size, offset);
  const std::string bytes(static_cast<const char*>(data), size);
  std::string& all = private_cache.contents();
  all.resize(std::max(all.size(), offset + size));
  all.replace(offset, size, bytes);
  private_cache.unwritten.emplace_back(offset, bytes);
  return static_cast<ssize_t>(size);
}

extern "C" int fdatasync(int file) {
  if (file == private_cache.descriptor)
    for (const auto& [offset, bytes] : std::exchange(private_cache.unwritten, {}))
      syscall(SYS_pwrite64, file, bytes.data(), bytes.size(), offset);
  return 0;
}

extern "C" int posix_fadvise(int file, off_t, off_t, int advice) noexcept {
  if (file == private_cache.descriptor && advice == POSIX_FADV_DONTNEED && private_cache.unwritten.empty())
    private_cache.copy.reset();
  return 0;
}

// NOLINTEND(misc-definitions-in-headers)
#pragma GCC visibility pop
