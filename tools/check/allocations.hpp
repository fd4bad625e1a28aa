// What the kernel and glibc's malloc can tell about an address. No allocator is hooked: a block is found by
// reading the headers that malloc keeps in front of its blocks.
#pragma once

#include <cstdint>
#include <optional>

#include "base/types.hpp"
#include "os/mapping.hpp"

namespace weft::check {

using os::is_mapped;

class Heap {
 public:
  struct Block {
    bool operator==(const Block&) const = default;

    std::uintptr_t start, end;  // with the padding that malloc adds
    bool is_free;
  };

  Heap();

  // True for the heap that grows by brk(2).
  bool contains(std::uintptr_t address) const;
  // The block that holds `start`, for a buffer that reaches to `end`. Nothing if that is unknown, or if it
  // would take long to find and there is no sign of a fault. The memory must be mapped.
  std::optional<Block> block_of(std::uintptr_t start, std::uintptr_t end);

 private:
  bool looks_faulty(std::uintptr_t start, std::uintptr_t end) const;
  std::optional<Block> walk_to(std::uintptr_t address);

  std::uintptr_t first_ = 0;  // the first chunk; 0 if malloc is not glibc's
  Size credit_ = 200'000;     // the chunks that may be read without a sign of a fault
};

}  // namespace weft::check
