// User memory as MPI describes it. Every copy into or out of it goes through here or through a Cursor,
// which is where device memory would be added.
#pragma once

#include "base/types.hpp"
#include "datatype/datatype.hpp"

namespace weft {

// Owns nothing. Send buffers use it too, and are then only read.
struct Buffer {
  void* base = nullptr;
  Size count = 0;
  const Datatype* type = &Datatype::byte();

  static Buffer of_bytes(const void* start, Size size) { return {const_cast<void*>(start), size}; }
  template <class T>
  static Buffer of(const T& value) {
    return of_bytes(&value, sizeof value);
  }

  // Packed bytes.
  Size size() const { return count * type->size(); }
  // True if the packed bytes lie in memory as they are, beginning at start().
  bool is_contiguous() const {
    if (type->is_dense()) [[likely]]
      return true;
    return count <= 1 && type->is_contiguous();
  }
  std::byte* start() const { return displace(base, type->true_lower_bound()); }

  // Integer arithmetic, because the base is null for MPI_BOTTOM.
  static std::byte* displace(const void* base, Size offset) {
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) + offset);
  }
};

// Copies the first `size` packed bytes of `from` over the first `size` packed bytes of `to`.
void copy(const Buffer& from, const Buffer& to, Size size);

}  // namespace weft
