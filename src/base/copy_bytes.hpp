// A memcpy that copies up to 32 bytes inline, since most messages are that small.
#pragma once

#include <cstring>

#include "base/types.hpp"

namespace weft {

// Null pointers are allowed if `size` is 0.
inline void copy_bytes(std::byte* to, const std::byte* from, Size size) {
  // Two fixed-size copies, which may overlap, cover any size from `width` to twice that.
  const auto copy_both_ends = [&]<Size width>() {
    std::memcpy(to, from, width);
    std::memcpy(to + size - width, from + size - width, width);
  };
  if (size >= 8 && size <= 16) [[likely]] {
    copy_both_ends.operator()<8>();
  } else if (size > 32) {
    std::memcpy(to, from, size);
  } else if (size > 16) {
    copy_both_ends.operator()<16>();
  } else if (size >= 4) {
    copy_both_ends.operator()<4>();
  } else {
    for (Size i = 0; i < (size & 3); ++i) to[i] = from[i];  // the mask tells the compiler that size < 4
  }
}

}  // namespace weft
