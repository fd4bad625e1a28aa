// Gives all who map the same part of a file the same address. The linker's --wrap sends the engine's calls
// here.
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

namespace {

struct SharedMapping {
  ino_t file;
  off_t offset;
  std::size_t size;
  void* start;
  int users;
};

std::mutex mappings_mutex;
std::array<SharedMapping, 64> mappings;  // not on the heap, where Relacy looks for leaks

}  // namespace

extern "C" {

void* __real_mmap(void*, std::size_t, int, int, int, off_t);
int __real_munmap(void*, std::size_t);

void* __wrap_mmap(void* hint, std::size_t size, int protection, int flags, int file, off_t offset) {
  struct stat facts {};
  if (::fstat(file, &facts) != 0) return __real_mmap(hint, size, protection, flags, file, offset);
  const std::lock_guard held(mappings_mutex);
  for (SharedMapping& known : mappings)
    if (known.file == facts.st_ino && known.offset == offset && known.size == size)
      return ++known.users, known.start;
  const auto unused = std::ranges::find(mappings, 0, &SharedMapping::users);
  if (unused == mappings.end()) std::abort();
  *unused = {facts.st_ino, offset, size, __real_mmap(hint, size, protection, flags, file, offset), 1};
  return unused->start;
}

int __wrap_munmap(void* start, std::size_t size) {
  const std::lock_guard held(mappings_mutex);
  if (const auto known = std::ranges::find(mappings, start, &SharedMapping::start); known != mappings.end()) {
    if (--known->users > 0) return 0;
    *known = {};
  }
  return __real_munmap(start, size);
}
}
