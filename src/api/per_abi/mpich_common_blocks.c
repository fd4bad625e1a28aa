// The blocks of spec/fortran/common_blocks.in. fortran/sentinels.cpp says why they are here.
#include <mpi.h>

#pragma GCC visibility push(default)
_Alignas(64) int mpipriv1_[2 + MPI_F_STATUS_SIZE], mpipriv2_[MPI_F_STATUS_SIZE + 1];
_Alignas(64) int mpifcmb5_, mpifcmb9_, mpifcmba_;
_Alignas(64) char mpiprivc_[2];
#pragma GCC visibility pop
