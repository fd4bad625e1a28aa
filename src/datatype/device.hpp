// Memory that only a driver can read and write, such as a GPU's. gpu/ implements this.
#pragma once

#include "base/types.hpp"
#include "datatype/layout.hpp"

namespace weft {

// `length` > 0 packed bytes of a layout, from packed byte `offset` on.
struct LayoutSlice {
  const Layout& layout;
  const void* base;
  Size offset, length;
};

// Each copy is complete when its call returns. One that fails ends the job, as a bad host address does.
class Device {
 public:
  // The packed bytes are in host memory.
  virtual void copy_out(const LayoutSlice& from, std::byte* packed) = 0;
  virtual void copy_in(const LayoutSlice& to, const std::byte* packed) = 0;
  // They are in device memory, and do not overlap the slice.
  virtual void copy_out_to_device(const LayoutSlice& from, std::uintptr_t packed) = 0;
  virtual void copy_in_from_device(const LayoutSlice& to, std::uintptr_t packed) = 0;

 protected:
  ~Device() = default;
};

}  // namespace weft
