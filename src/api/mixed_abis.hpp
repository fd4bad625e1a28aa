// Finds libraries in this process that were built for different binary interfaces of MPI. The loader gives
// the calls of all of them to one MPI library, to which the others' handles mean nothing.
#pragma once

#include <string>

#include "api/abi.hpp"

namespace weft::api {

// Names two such files and the cure. Empty, and needing no memory, if there are none.
std::string describe_mixed_abis();

// True if only a caller that was built for MPICH would pass this, and this library has another ABI. A static
// library leaves no other trace of its ABI.
bool is_predefined_in_mpich(HandleKind kind, Handle handle);

}  // namespace weft::api
