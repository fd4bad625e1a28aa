// Memory mappings that unmap themselves.
#pragma once

#include <utility>

#include "base/types.hpp"

namespace weft::os {

Size page_size();
// False if any address from `start` up to `end` is not mapped. It leaves errno as it is.
bool is_mapped(std::uintptr_t start, std::uintptr_t end);

class Mapping {
 public:
  Mapping() = default;
  // A shared, writable mapping of part of a file. `offset` is a multiple of the page size. It is left out of
  // core files, since the kernel would allocate and write even the pages that nobody has touched.
  Mapping(int descriptor, Size offset, Size size);
  // Zeroed pages that are private to this process.
  static Mapping anonymous(Size size);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  // For a range that holds the program's own data.
  void include_in_core_files(Size offset, Size size) const;

  std::byte* data() const { return bytes_.data(); }
  Size size() const { return static_cast<Size>(bytes_.size()); }

 private:
  MutableBytes bytes_;
};

}  // namespace weft::os
