// A position in the packed bytes of a buffer, for copying them piece by piece. Each call looks the position
// up in the datatype's layout, so making a cursor costs nothing, and a copy can start at any byte.
#pragma once

#include "base/function_ref.hpp"
#include "datatype/buffer.hpp"

namespace weft {

// Every call that takes `size` advances by that much, which must not exceed remaining().
class Cursor {
 public:
  explicit Cursor(const Buffer& buffer, Size offset = 0) : buffer_(buffer), offset_(offset) {}

  Size offset() const { return offset_; }
  Size remaining() const { return buffer_.size() - offset_; }

  void pack(std::byte* to, Size size) {
    buffer_.copy_out(offset_, to, size);
    offset_ += size;
  }
  void unpack(const std::byte* from, Size size) {
    buffer_.copy_in(offset_, from, size);
    offset_ += size;
  }

  // Visits the runs of memory that hold the next `size` bytes, with adjacent runs joined. With a null
  // base the addresses are displacements.
  void for_each_run(Size size, FunctionRef<void(std::byte* start, Size length)> visit);
  // The next run, cut to `limit` bytes; empty at the end. Slower for each run than for_each_run().
  MutableBytes next_run(Size limit);

 private:
  Buffer buffer_;
  Size offset_;
};

}  // namespace weft
