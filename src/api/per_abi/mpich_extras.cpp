// What binaries built for MPICH import besides the calls of the standard.
#include "api/per_abi/layout.hpp"

// MPICH's mpi.h defines all its MPI_*_DUP_FN as this.
int MPIR_Dup_fn(MPI_Comm, int, void*, void* in, void* out, int* flag) {
  *static_cast<void**>(out) = in;
  *flag = 1;
  return MPI_SUCCESS;
}
