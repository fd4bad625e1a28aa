// The MPIX_ extensions of MPICH and Open MPI.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

template <class... Arguments>
void unsupported(State&, const Arguments&...) {
  fail(ErrorClass::unsupported_operation, "Weft does not offer this extension of {}", abi.name);
}

// Programs ask before their first CUDA call, so the answer cannot depend on whether the driver is loaded.
inline bool query_cuda_support(State&) { return true; }
inline bool supports_other_gpus(State&) { return false; }
inline void gpu_query_support(State&, int gpu_type, int& is_supported) {
  is_supported = gpu_type == 0;  // MPIX_GPU_SUPPORT_CUDA
}

}  // namespace weft::api::calls
