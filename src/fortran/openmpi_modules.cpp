// The procedures of Open MPI's Fortran modules that prebuilt programs call, under gfortran's mangled names.
#include "fortran/module_procedures.hpp"

#pragma GCC visibility push(default)
extern "C" {

// The types are in the module mpi_f08_types up to Open MPI 4, and in mpi_types from 5.
#define WEFT_COMPARISON(kind, word, function)                       \
  WEFT_ALIAS(__mpi_f08_types_MOD_ompi_##kind##_op_##word, function) \
  WEFT_ALIAS(__mpi_types_MOD_ompi_##kind##_op_##word, function)
#define WEFT_COMPARISONS(kind) WEFT_COMPARISON(kind, eq, are_equal) WEFT_COMPARISON(kind, ne, are_unequal)

WEFT_FOR_EACH_HANDLE(WEFT_COMPARISONS)

// clang-format off
#define WEFT_RANK(type, bytes, rank) \
  WEFT_ALIAS(mpi_sizeof_##type##_##rank##_, size_##bytes) WEFT_ALIAS(pmpi_sizeof_##type##_##rank##_, size_##bytes)
#define WEFT_RANKS(type, bytes, a, b, c, d) \
  WEFT_RANK(type, bytes, a) WEFT_RANK(type, bytes, b) WEFT_RANK(type, bytes, c) WEFT_RANK(type, bytes, d)
#define WEFT_SIZEOF(type, bytes)                                                      \
  WEFT_RANKS(type, bytes, scalar, r1, r2, r3) WEFT_RANKS(type, bytes, r4, r5, r6, r7) \
  WEFT_RANKS(type, bytes, r8, r9, r10, r11) WEFT_RANKS(type, bytes, r12, r13, r14, r15)

WEFT_SIZEOF(character, 1) WEFT_SIZEOF(logical, 4)
WEFT_SIZEOF(int8, 1) WEFT_SIZEOF(int16, 2) WEFT_SIZEOF(int32, 4) WEFT_SIZEOF(int64, 8)
WEFT_SIZEOF(real32, 4) WEFT_SIZEOF(real64, 8) WEFT_SIZEOF(real128, 16)
WEFT_SIZEOF(complex32, 8) WEFT_SIZEOF(complex64, 16) WEFT_SIZEOF(complex128, 32)
// clang-format on
}
#pragma GCC visibility pop
