// Copy kernels for shared memory that another core reads or writes at about the same time. NodePolicy says
// which of them pay on this processor; the others fall back to memcpy.
//
// On AMD's processors, a cache line that was only read stays in the caches of both cores, and the writer then
// needs three to six times as long to fill it again. So in an exclusive read, the only reader of a buffer
// overwrites one byte of each line after reading it, which leaves the line in the reader's cache alone.
#pragma once

#include "node/policy.hpp"
#include "os/processor.hpp"

namespace weft {

// The instructions that write a buffer of shared memory. They decide how it is best read.
enum class Stores : std::uint8_t {
  plain,
  string,    // rep movsb, which replaces whole lines without fetching them
  uncached,  // non-temporal stores, fenced so that other cores see them before any later store
};

// The best stores for `size` bytes. `is_far` says that the reader shares no cache with the writer.
inline Stores stores_for(const NodePolicy& policy, Size size, bool is_far = false) {
  if (is_far) return Stores::uncached;
  return size >= policy.string_copy_min ? Stores::string : Stores::plain;
}

// The best stores for a target that this core was the last to read, and so has in its cache.
inline Stores stores_for_own_lines(const NodePolicy& policy, Size size) {
  return size >= policy.string_copy_own_lines_min ? Stores::string : Stores::plain;
}

void copy_to_shared(const NodePolicy& policy, std::byte* to, const std::byte* from, Size size, Stores stores);

inline void prefetch_exclusively(const NodePolicy& policy, const std::byte* start, Size size) {
  for (Size at = 0; policy.exclusive_reads && at < size; at += cache_line)
    os::prefetch_for_writing(start + at);
}

// An exclusive read, which may overwrite the source. `from` starts a cache line and was written by `stores`.
void copy_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores);
// The same for a fragment of a long message, whose target is unlikely to be cached.
void stream_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores);

// For a target so large that it would only push everything else out of the caches.
void copy_uncached(const NodePolicy& policy, std::byte* to, const std::byte* from, Size size);
// The same as an exclusive read.
void stream_uncached(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores);

// Makes any other reading of a buffer, such as unpacking or reducing, an exclusive read. The constructor
// prefetches a small buffer, and the destructor overwrites one byte of each line.
class ExclusiveRead : NonMovable {
 public:
  ExclusiveRead(const NodePolicy& policy, std::byte* start, Size size);
  ~ExclusiveRead();

  // Leaves the buffer intact, because it will be read again.
  void cancel() { size_ = 0; }

 private:
  std::byte* start_;
  Size size_;
};

}  // namespace weft
