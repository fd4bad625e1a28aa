// The origin turns a target datatype into lists of strided runs, one list for each message. So a target never
// stores another rank's datatype, and checks exactly the bytes that are touched.
#pragma once

#include "base/function_ref.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

using Runs = std::span<const Run>;

// Packed bytes `offset` to `offset + size` of a buffer.
struct Slice {
  Buffer buffer;
  Size offset = 0;
  Size size = 0;

  static Slice of(const Buffer& whole) { return {whole, 0, whole.size()}; }
  std::optional<MutableBytes> host_bytes() const { return buffer.host_bytes(offset, size); }
};

// Cuts `whole` into fragments of whole elements. The runs and the data of each fit in `capacity` bytes.
void cut_into_runs(const Slice& whole, Size element, Size capacity,
                   FunctionRef<void(Runs runs, Size offset, Size size)> emit);

Size size_of(Runs runs);
// `device` is null for host memory.
void gather(Runs from, Device* device, std::byte* to);
void scatter(const std::byte* from, Runs to, Device* device);

// `operands` is the new value, then the expected one.
void swap_if_equal(const Buffer& place, Bytes operands, std::byte* before);

}  // namespace weft::rma
