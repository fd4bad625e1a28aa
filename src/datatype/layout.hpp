// A layout says where the packed bytes of a datatype lie in memory. It does not record the basic types, and
// merges strides where it can. A "run" is a contiguous range of bytes.
#pragma once

#include "base/types.hpp"

namespace weft {

struct Parts;

// `count` blocks, `stride` bytes apart, with the first packed byte at `offset`. Each block holds `length`
// packed bytes, and is one run unless `parts` divides it.
struct Layout {
  Size offset = 0;
  Size length = 0;
  Size count = 1;
  Size stride = 0;
  const Parts* parts = nullptr;

  constexpr Size size() const { return count * length; }
  constexpr bool is_run() const { return count == 1 && !parts; }

  // Repeats this layout `times` times, `apart` bytes apart. False if that needs another level of nesting.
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

// The parts of a block that is not one run, in packing order. No part is empty.
struct Parts {
  struct Position {
    Size offset;  // from the first packed byte of the block
    Size end;     // packed bytes of the block up to the end of this part
  };

  std::span<const Position> positions;
  // The layout of each part; empty if all parts are runs, which keeps long index lists small.
  std::span<const Layout> nested = {};
  // Nonzero if all parts are runs of this length.
  Size run_length = 0;
  // The nesting depth: 1 if no part has Parts of its own.
  Size depth = 1;

  Size start_of(std::size_t part) const { return part == 0 ? 0 : positions[part - 1].end; }
  // The part that holds packed byte `byte` of the block; one past the last if there is none.
  std::size_t part_at(Size byte) const;
  Layout operator[](std::size_t part) const {
    return nested.empty() ? Layout{positions[part].offset, positions[part].end - start_of(part)}
                          : nested[part];
  }
};

}  // namespace weft
