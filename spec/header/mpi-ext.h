/* Programs include this to learn of GPU support. mpi.h already declares the extensions that Weft has. */
#ifndef WEFT_MPI_EXT_INCLUDED
#define WEFT_MPI_EXT_INCLUDED

#include "mpi.h"

#define OMPI_HAVE_MPI_EXT_CUDA 1
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0

#endif
