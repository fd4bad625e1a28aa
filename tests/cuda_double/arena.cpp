// The device addresses of a process, and the file that holds their bytes.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "double.hpp"

namespace cuda_double {

void Arena::create() {
  file_ = ::memfd_create("cuda double", MFD_CLOEXEC);
  require(file_ >= 0 && ::ftruncate(file_, records_size + size) == 0,
          "cannot make the file of device memory");
  void* addresses = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  void* view = ::mmap(nullptr, records_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  require(addresses != MAP_FAILED && view != MAP_FAILED, "cannot map device memory; see `ulimit -v`");
  // A core dump would fill the sparse file.
  ::madvise(view, records_size + size, MADV_DONTDUMP);
  view_ = static_cast<char*>(view);
  base_ = reinterpret_cast<Address>(addresses);
  add_hole(base_, size);
}

void Arena::add_hole(Address start, size_t bytes) {
  if (bytes == 0) return;
  holes_.emplace(start, bytes);
  holes_by_size_.emplace(bytes, start);
}

void Arena::remove_hole(Holes::iterator hole) {
  holes_by_size_.erase({hole->second, hole->first});
  holes_.erase(hole);
}

// The address that was freed last if there is room at it, and else the smallest hole that will do.
Address Arena::take(size_t bytes, size_t alignment) {
  if (bytes > size) return 0;
  bytes = round_up(bytes, granule);
  Address start = last_freed_;
  auto hole = holes_.upper_bound(start);
  if (hole == holes_.begin() || (--hole)->first + hole->second < start + bytes || start % alignment != 0) {
    const auto best = holes_by_size_.lower_bound({bytes + alignment - granule, 0});
    if (best == holes_by_size_.end()) return 0;
    hole = holes_.find(best->second);
    start = round_up(hole->first, alignment);
  }
  const Address first = hole->first, end = first + hole->second;
  remove_hole(hole);
  add_hole(first, start - first);
  add_hole(start + bytes, end - start - bytes);
  return start;
}

void Arena::give_back(Address start, size_t bytes) {
  // Small ranges keep their pages, since a system call would take longer than all the rest.
  if (bytes > (1 << 20))
    ::fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(start), bytes);
  last_freed_ = start;
  Address end = start + round_up(bytes, granule);
  if (const auto after = holes_.find(end); after != holes_.end()) {
    end += after->second;
    remove_hole(after);
  }
  if (auto before = holes_.lower_bound(start); before != holes_.begin()) {
    if (--before; before->first + before->second == start) {
      start = before->first;
      remove_hole(before);
    }
  }
  add_hole(start, end - start);
}

void Arena::back_with(int file, size_t offset, Address start, size_t bytes) const {
  void* view = ::mmap(bytes_of(start), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset);
  require(view != MAP_FAILED, "cannot map device memory");
  ::madvise(view, bytes, MADV_DONTDUMP);
}

}  // namespace cuda_double
