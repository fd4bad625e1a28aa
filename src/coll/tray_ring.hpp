// Where a rank puts the posts that are too large for a line.
//
// Each takes only as much of the ring as it needs, so a rank can be many small posts ahead of its readers.
// Positions count bytes from the first post on, and never wrap.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace weft::coll {

class TrayRing {
 public:
  static constexpr Size capacity = 512 * KiB;

  static Size offset_of(Size position) { return position & (capacity - 1); }

  Size end() const { return end_; }

  // The position of the next tray, where the one at `oldest` and all after it may still be read.
  Size next(Size bytes, Size oldest) const {
    const Size used = offset_of(end_);
    const Size free_front = used - (end_ - oldest);
    // Going all the way round costs page faults and cache, so it is left to ranks that are far ahead.
    const bool rewinds = used >= least_used && free_front >= std::max(bytes, used / 2);
    return rewinds || used + bytes > capacity ? end_ - used + capacity : end_;
  }
  static bool is_free(Size position, Size bytes, Size oldest) {
    return position + bytes - oldest <= capacity;
  }
  // Trays are a pair of lines apart, which processors fetch together.
  void take(Size position, Size bytes) { end_ = position + round_up(bytes, 2 * cache_line); }

 private:
  static constexpr Size least_used = 32 * KiB;

  Size end_ = 0;
};

}  // namespace weft::coll
