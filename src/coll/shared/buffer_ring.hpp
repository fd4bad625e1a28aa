// Allocates a rank's data buffers in its part of the shared segment.
//
// Each buffer takes only as much of the ring as it needs, so a rank can be many small steps ahead of its
// readers. A position counts bytes from the first buffer on and never wraps; `offset_of` maps it into the
// ring.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace weft::coll {

class BufferRing {
 public:
  static constexpr Size least_used = 32 * KiB;

  // `bytes` is a power of two.
  explicit BufferRing(Size bytes) : capacity(bytes) {}

  Size offset_of(Size position) const { return position & (capacity - 1); }

  Size end() const { return end_; }

  // The position for a buffer of `bytes`, given that the buffer at `oldest` and all after it may still be
  // read.
  Size next(Size bytes, Size oldest) const {
    const Size used = offset_of(end_);
    const Size free_front = used - (end_ - oldest);
    // Using the whole ring costs page faults and cache, so a rank starts again at the front as soon as that
    // is free.
    const bool rewinds = used >= least_used && free_front >= std::max(bytes, used / 2);
    return rewinds || used + bytes > capacity ? end_ - used + capacity : end_;
  }
  bool is_free(Size position, Size bytes, Size oldest) const { return position + bytes - oldest <= capacity; }
  void take(Size position, Size bytes) { end_ = position + round_up(bytes, interference_size); }

  const Size capacity;

 private:
  Size end_ = 0;
};

}  // namespace weft::coll
