// What binaries built for Open MPI import besides the calls of the standard and the predefined objects.
#include "api/per_abi/callbacks.hpp"

#define WEFT_ATTRIBUTE_FUNCTIONS(prefix, Handle)                            \
  int prefix##_DUP_FN(Handle, int, void*, void* in, void* out, int* flag) { \
    *static_cast<void**>(out) = in;                                         \
    *flag = 1;                                                              \
    return MPI_SUCCESS;                                                     \
  }                                                                         \
  int prefix##_NULL_COPY_FN(Handle, int, void*, void*, void*, int* flag) {  \
    *flag = 0;                                                              \
    return MPI_SUCCESS;                                                     \
  }                                                                         \
  int prefix##_NULL_DELETE_FN(Handle, int, void*, void*) { return MPI_SUCCESS; }

WEFT_ATTRIBUTE_FUNCTIONS(OMPI_C_MPI, MPI_Comm)
WEFT_ATTRIBUTE_FUNCTIONS(OMPI_C_MPI_COMM, MPI_Comm)
WEFT_ATTRIBUTE_FUNCTIONS(OMPI_C_MPI_TYPE, MPI_Datatype)
WEFT_ATTRIBUTE_FUNCTIONS(OMPI_C_MPI_WIN, MPI_Win)

// Weft's Fortran bindings call this just before they pass `procedure` to a C call.
extern "C" [[gnu::visibility("default")]] void MPIR_Note_fortran_callback(void (*procedure)()) {
  weft::api::trampolines::fortran_callback = procedure;
}
