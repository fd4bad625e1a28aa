// Tells the user's GPU memory from host memory. A program without a GPU pays one branch for each buffer.
#pragma once

#include "api/state.hpp"

namespace weft::api {

Device* find_device(State& state, const void* base, Size count, const Datatype& type);

// The buffer with its `device` filled in. Its arguments must have been checked.
[[gnu::always_inline]] inline Buffer located(State& state, const void* base, Size count,
                                             const Datatype& type) {
  Buffer buffer{const_cast<void*>(base), count, &type};
  if (state.libraries.is_raised()) [[unlikely]]
    buffer.device = find_device(state, base, count, type);
  return buffer;
}

}  // namespace weft::api
