// Copy kernels for many short runs (contiguous ranges of bytes), which avoid a call of memcpy for each.
#pragma once

#include <cstring>

#include "base/types.hpp"

namespace weft {

// A run of exactly `width` bytes.
template <Size width>
struct ExactCopy {
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, width); }
};

// A run of between `width` and twice that many bytes, as two moves that overlap.
template <Size width>
struct OverlappingCopy {
  Size length;
  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, width);
    std::memcpy(to + length - width, from + length - width, width);
  }
};

struct LongCopy {
  Size length;
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, length); }
};

// Calls `loop` with the best kernel for runs of `length` > 0 bytes, so that the choice is made once.
template <class Loop>
[[gnu::always_inline]] inline void with_copy_kernel(Size length, Loop loop) {
  if (length == 8) return loop(ExactCopy<8>{});
  if (length == 4) return loop(ExactCopy<4>{});
  if (length > 64) return loop(LongCopy{length});
  if (length > 32) return loop(OverlappingCopy<32>{length});
  if (length > 16) return loop(OverlappingCopy<16>{length});
  if (length == 16) return loop(ExactCopy<16>{});
  if (length > 8) return loop(OverlappingCopy<8>{length});
  if (length > 4) return loop(OverlappingCopy<4>{length});
  if (length > 1) return loop(OverlappingCopy<2>{length});
  loop(ExactCopy<1>{});
}

}  // namespace weft
