// The MPIX_ extensions of MPICH and Open MPI. The GPU queries answer no, because Weft works on host memory
// only.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

template <class... Arguments>
void unsupported(State&, const Arguments&...) {
  fail(ErrorClass::unsupported_operation, "Weft does not offer this extension of {}", abi.name);
}

inline bool supports_device_memory(State&) { return false; }
inline void gpu_query_support(State& state, int, int& is_supported) {
  is_supported = supports_device_memory(state);
}

}  // namespace weft::api::calls
