// The procedures of the modules that MPICH and Open MPI both have, each under names of its own.
#pragma once

#include "fortran/arguments.hpp"

#define WEFT_DEFINE_SIZEOF(bytes)                                                  \
  [[gnu::used]] inline void size_##bytes(void*, int* size, int* ierror) noexcept { \
    *size = bytes;                                                                 \
    if (ierror) *ierror = MPI_SUCCESS;                                             \
  }

extern "C" {

[[gnu::used]] inline int are_equal(const int* a, const int* b) noexcept { return *a == *b; }
[[gnu::used]] inline int are_unequal(const int* a, const int* b) noexcept { return *a != *b; }

WEFT_DEFINE_SIZEOF(1)
WEFT_DEFINE_SIZEOF(2)
WEFT_DEFINE_SIZEOF(4)
WEFT_DEFINE_SIZEOF(8)
WEFT_DEFINE_SIZEOF(16)
WEFT_DEFINE_SIZEOF(32)
}

// clang-format off
#define WEFT_FOR_EACH_HANDLE(macro)                                                                   \
  macro(comm) macro(group) macro(datatype) macro(op) macro(win) macro(file) macro(session) macro(info) \
  macro(errhandler) macro(request) macro(message)
// clang-format on
