// The blocks of spec/fortran/common_blocks.in. fortran/sentinels.cpp says why they are here.
#include <mpi.h>

#define BLOCK _Alignas(64) __attribute__((visibility("default"), section(".data")))
BLOCK int mpipriv1_[2 + MPI_F_STATUS_SIZE], mpipriv2_[MPI_F_STATUS_SIZE + 1];
BLOCK int mpifcmb5_, mpifcmb9_;
BLOCK char mpiprivc_[2];
// MPICH lacks this one, so a program needs a copy of its own in order to load there too.
_Alignas(64) __attribute__((visibility("default"))) int mpifcmba_;
