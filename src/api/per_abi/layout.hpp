// The only file of api/ that includes mpi.h. Whatever includes it is compiled once for each ABI.
#pragma once

#pragma GCC visibility push(default)
#include <mpi.h>
#ifdef MPICH
// What MPI_F_STATUS_IGNORE and its kin point to.
extern "C" int mpipriv1_[], mpipriv2_[];
extern "C" MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
#endif
#pragma GCC visibility pop

#include <cstddef>

#include "api/abi.hpp"

namespace weft::api {

static_assert(sizeof(MPI_Aint) == sizeof(Size) && sizeof(MPI_Count) == sizeof(Size), "Weft needs 64 bits");

inline constexpr StatusLayout status_layout = {
    .size = sizeof(MPI_Status) / sizeof(int),
    .public_fields = offsetof(MPI_Status, MPI_SOURCE) / sizeof(int),
#ifdef OPEN_MPI
    .count_field = offsetof(MPI_Status, _ucount) / sizeof(int),
    .cancelled_field = offsetof(MPI_Status, _cancelled) / sizeof(int),
#else
    .count_field = offsetof(MPI_Status, MPI_internal) / sizeof(int),
#endif
};

}  // namespace weft::api
