// What binaries built for MPICH import besides the calls of the standard.
#include "api/per_abi/layout.hpp"

alignas(16) MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

// MPICH's mpi.h defines all its MPI_*_DUP_FN as this.
int MPIR_Dup_fn(MPI_Comm, int, void*, void* in, void* out, int* flag) {
  *static_cast<void**>(out) = in;
  *flag = 1;
  return MPI_SUCCESS;
}
