/* Programs include this where OPEN_MPI is defined. mpi.h already declares the extensions that Weft has. */
#ifndef WEFT_MPI_EXT_INCLUDED
#define WEFT_MPI_EXT_INCLUDED

#include "mpi.h"

#define MPIX_CUDA_AWARE_SUPPORT 0
#define MPIX_ROCM_AWARE_SUPPORT 0

#endif
