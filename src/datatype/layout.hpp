// Where the packed bytes of a datatype lie in memory, with the types forgotten and strides merged.
#pragma once

#include <span>

#include "base/types.hpp"

namespace weft {

struct Parts;

// `count` blocks, `stride` apart, with the first packed byte at `offset`. A block packs to `length` bytes,
// and is one run of memory unless it has parts.
struct Layout {
  Size offset = 0;
  Size length = 0;
  Size count = 1;
  Size stride = 0;
  const Parts* parts = nullptr;

  constexpr Size size() const { return count * length; }
  constexpr bool is_run() const { return count == 1 && !parts; }

  // Becomes `times` copies of itself, `apart` bytes apart, unless that needs another level of nesting.
  constexpr bool try_repeat(Size times, Size apart) {
    Size period = 0;
    if (times == 1) return true;
    if (is_run() && apart == length) {
      length *= times;
    } else if (count == 1) {
      count = times;
      stride = apart;
    } else if (!__builtin_mul_overflow(count, stride, &period) && period == apart) {
      count *= times;
    } else {
      return false;
    }
    return true;
  }
};

// The inside of a block, in packing order. No part is empty.
struct Parts {
  struct Place {
    Size offset;  // from the first packed byte of the block
    Size end;     // packed bytes of the block up to the end of this part
  };

  std::span<const Place> places;
  // One for each place, or none if all parts are runs, which keeps long index lists small.
  std::span<const Layout> nested = {};
  // Nonzero if all parts are runs of this length.
  Size run_length = 0;
  // The levels of Parts from here down, this one included.
  Size depth = 1;

  Size start_of(std::size_t part) const { return part == 0 ? 0 : places[part - 1].end; }
  // The part that holds packed byte `byte` of the block; one past the last if there is none.
  std::size_t part_at(Size byte) const;
  Layout operator[](std::size_t part) const {
    return nested.empty() ? Layout{places[part].offset, places[part].end - start_of(part)} : nested[part];
  }
};

}  // namespace weft
