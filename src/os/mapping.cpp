#include "os/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <cerrno>

#include "base/error.hpp"

namespace weft::os {

Size page_size() { return ::sysconf(_SC_PAGESIZE); }

bool is_mapped(std::uintptr_t start, std::uintptr_t end) {
  const int kept = errno;
  const std::uintptr_t page = start - start % page_size();
  const bool has_hole = ::msync(reinterpret_cast<void*>(page), end - page, MS_ASYNC) != 0 && errno == ENOMEM;
  errno = kept;
  return !has_hole;
}

Mapping::Mapping(int descriptor, Size offset, Size size) {
  assert(offset % page_size() == 0);
  if (size == 0) return;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
  if (start == MAP_FAILED) fail_system("cannot map {} bytes of shared memory (see `ulimit -v`)", size);
  ::madvise(start, size, MADV_DONTDUMP);
  bytes_ = mutable_bytes_at(start, size);
}

Mapping Mapping::anonymous(Size size) {
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_system("cannot map {} bytes of memory", size);
  Mapping mapping;
  mapping.bytes_ = mutable_bytes_at(start, size);
  return mapping;
}

void Mapping::include_in_core_files(Size offset, Size size) const {
  const Size lead = offset % page_size();
  ::madvise(data() + offset - lead, lead + size, MADV_DODUMP);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace weft::os
