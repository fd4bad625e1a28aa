// The bytes of a file that one access touches. The filetype is repeated through the file, and each copy is a
// tile. A region is a range of the tiles' data bytes. A run is a contiguous piece of it.
#pragma once

#include "base/function_ref.hpp"
#include "datatype/buffer.hpp"

namespace weft::io {

// A position counts the region's own bytes from 0. An offset counts the file's bytes.
class FileRegion {
 public:
  // A range of positions.
  struct Slice {
    Size from = 0;
    Size size = 0;
  };

  FileRegion() = default;
  // The tiles start at offset `displacement`; the region is the `size` data bytes after their first `skip`.
  // Fails if a byte lies outside the offsets that a file can have.
  FileRegion(const Datatype& tile, Size displacement, Size skip, Size size);

  Size displacement() const { return displacement_; }
  Size skip() const { return skip_; }
  Size size() const { return size_; }
  Slice all() const { return {0, size_}; }
  Size offset_of(Size position) const;
  void for_each_run(Slice, FunctionRef<void(Size offset, Size length)> visit) const;

  // Copy a slice between its packed form and `image`, which holds the file from offset `origin` on.
  void gather(Slice, const std::byte* image, Size origin, std::byte* packed) const;
  void scatter(Slice, const std::byte* packed, std::byte* image, Size origin) const;

  // The functions below need a region whose offsets increase with the position (FileView::is_monotonic_in).

  // The number of the region's bytes that lie before `offset`.
  Size size_before(Size offset) const;
  // From position `from` up to offset `end`.
  Slice slice_until(Size from, Size end) const { return {from, size_before(end) - from}; }
  // One past the offset of the last byte of a slice that is not empty.
  Size end_of(Slice slice) const { return offset_of(slice.from + slice.size - 1) + 1; }
  bool is_one_run(Slice slice) const { return end_of(slice) - offset_of(slice.from) == slice.size; }
  // Drops the bytes at and after `offset`.
  void cut_at(Size offset) { size_ = size_before(offset); }

 private:
  Buffer as_buffer(const std::byte* image, Size origin) const;

  TypeRef tile_{&Datatype::byte()};
  Size tiles_ = 0;
  Size displacement_ = 0;
  Size skip_ = 0;
  Size size_ = 0;
};

}  // namespace weft::io
