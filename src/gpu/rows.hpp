// Cuts a layout into few 2-D copies, since each call of the driver takes microseconds.
#pragma once

#include "base/function_ref.hpp"
#include "datatype/device.hpp"
#include "gpu/driver.hpp"

namespace weft::gpu {

// Visits the copies that pack `slice` to `packed`. With their ends swapped, they unpack it.
void for_each_row_copy(const LayoutSlice& slice, Address packed, FunctionRef<void(const RowCopy&)> visit);

}  // namespace weft::gpu
