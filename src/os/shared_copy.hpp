// Copies into and out of memory that another core reads or writes at about the same time.
//
// On AMD's processors, a line that a reader has only read stays in both caches, and its writer then needs
// three to six times as long to fill it again. So a reader that is the only one takes each line for itself
// and writes to it, which leaves it in one cache.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace weft::os {

// How shared memory is written, which decides how it is best read.
enum class Stores : std::uint8_t {
  plain,
  string,    // one instruction, which replaces whole lines without fetching them
  uncached,  // they pass the caches by, and are visible to other cores before any later store
};

// The best for a write of this size, to a reader that shares no cache with the writer if `is_far`.
Stores stores_for(Size size, bool is_far = false);
// The same where this core was the last to read the target.
Stores stores_for_own_lines(Size size);

void copy_to_shared(std::byte* to, const std::byte* from, Size size, Stores stores);

// For the only reader of memory that starts a line, and is written by `stores`. The source is spoilt.
void copy_from_shared(std::byte* to, std::byte* from, Size size, Stores stores);
// The same for a piece of a stream.
void stream_from_shared(std::byte* to, std::byte* from, Size size, Stores stores);

// The same around any other way of reading: it takes the lines at first if they are few, and spoils them at
// last.
class SoleReading : Pinned {
 public:
  SoleReading(std::byte* start, Size size);
  ~SoleReading();

  void leave_unspoilt() { size_ = 0; }

 private:
  std::byte* start_;
  Size size_;
};

// For a target that would only push everything else out of the caches.
void copy_uncached(std::byte* to, const std::byte* from, Size size);

// True where a string move beats every loop, however far away the reader is.
bool has_fast_strings();
// True where uncached stores are known to be the faster way to a core that shares no cache with this one.
bool has_fast_uncached_stores();
// True where a copy into shared memory and one out of it, on a core each, beat one copy by the kernel.
bool has_fast_double_copy();

}  // namespace weft::os
