// The only file of api/ that includes mpi.h. Whatever includes it is compiled once for each ABI.
#pragma once

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <cstddef>

#include "api/abi.hpp"

namespace weft::api {

static_assert(sizeof(MPI_Aint) == sizeof(Size) && sizeof(MPI_Count) == sizeof(Size), "Weft needs 64 bits");

inline constexpr StatusLayout status_layout = {sizeof(MPI_Status) / sizeof(int),
                                               offsetof(MPI_Status, MPI_SOURCE) / sizeof(int),
                                               offsetof(MPI_Status, MPI_internal) / sizeof(int)};

}  // namespace weft::api
