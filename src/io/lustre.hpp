// Sets and reads the striping of a file on Lustre, through the client's ioctls.
#pragma once

#include <fcntl.h>

#include "base/types.hpp"

namespace weft::io {

// A file is cut into stripes of `size` bytes, which go round-robin to `count` storage targets. 0 means
// unknown, or the default when setting. A count of -1 asks for all targets.
struct Striping {
  Size size = 0;
  Size count = 0;
};

// O_LOV_DELAY_CREATE. A file that is created with it has no layout, and cannot be written until it gets one.
inline constexpr int delay_layout = O_NOCTTY | O_ASYNC;

// Rounds the values to what Lustre allows. Returns the ioctl's result.
int set_lustre_striping(int descriptor, Striping wanted);
// Of a composite layout, that of the component which reaches furthest, where most of a large file lies.
// Leaves `found` as it is if the layout is of another kind. Returns the ioctl's result.
int get_lustre_striping(int descriptor, Striping& found);

}  // namespace weft::io
