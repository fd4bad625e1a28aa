// The procedures of MPICH's Fortran modules that prebuilt programs call, under gfortran's mangled names.
#include "fortran/module_procedures.hpp"

#pragma GCC visibility push(default)
extern "C" {

#define WEFT_COMPARISON(kind, word, function)                           \
  WEFT_ALIAS(__mpi_constants_MOD_##kind##word, function)                \
  WEFT_ALIAS(__mpi_f08_types_MOD_mpi_##kind##_##word, function)         \
  WEFT_ALIAS(__mpi_f08_types_MOD_mpi_##kind##_f08_##word##_f, function) \
  WEFT_ALIAS(__mpi_f08_types_MOD_mpi_##kind##_f_##word##_f08, function)
#define WEFT_COMPARISONS(kind) WEFT_COMPARISON(kind, eq, are_equal) WEFT_COMPARISON(kind, neq, are_unequal)

WEFT_FOR_EACH_HANDLE(WEFT_COMPARISONS)

#define WEFT_SIZEOF(type, bytes)                                \
  WEFT_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##type, size_##bytes) \
  WEFT_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##type##v, size_##bytes)
#define WEFT_F08_SIZEOF(type, bytes) WEFT_ALIAS(__mpi_f08_types_MOD_mpi_sizeof_##type, size_##bytes)

// clang-format off
WEFT_SIZEOF(i1, 1) WEFT_SIZEOF(i2, 2) WEFT_SIZEOF(i4, 4) WEFT_SIZEOF(i8, 8) WEFT_SIZEOF(i, 4)
WEFT_SIZEOF(r4, 4) WEFT_SIZEOF(r8, 8) WEFT_SIZEOF(r, 4) WEFT_SIZEOF(d, 8)
WEFT_SIZEOF(cx8, 8) WEFT_SIZEOF(cx16, 16) WEFT_SIZEOF(cx, 8)
WEFT_SIZEOF(ch1, 1) WEFT_SIZEOF(ch, 1) WEFT_SIZEOF(l4, 4) WEFT_SIZEOF(l, 4)
WEFT_F08_SIZEOF(xint8, 1) WEFT_F08_SIZEOF(xint16, 2) WEFT_F08_SIZEOF(xint32, 4) WEFT_F08_SIZEOF(xint64, 8)
WEFT_F08_SIZEOF(xreal32, 4) WEFT_F08_SIZEOF(xreal64, 8) WEFT_F08_SIZEOF(xreal128, 16)
WEFT_F08_SIZEOF(xcomplex32, 8) WEFT_F08_SIZEOF(xcomplex64, 16) WEFT_F08_SIZEOF(xcomplex128, 32)
WEFT_F08_SIZEOF(character, 1) WEFT_F08_SIZEOF(logical, 4)

void __mpi_f08_types_MOD_mpi_status_f2f08(const MPI_Status* from, MPI_Status* to, int* ierror) {
  // clang-format on
  *to = *from;
  if (ierror) *ierror = MPI_SUCCESS;
}
WEFT_ALIAS(__mpi_f08_types_MOD_mpi_status_f082f, __mpi_f08_types_MOD_mpi_status_f2f08)

// Tools call this to have MPICH look up the addresses of the common blocks. Here the loader resolves them.
void mpirinitf_() {}
}
#pragma GCC visibility pop
