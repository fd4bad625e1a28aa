// The common blocks whose addresses stand for MPI_IN_PLACE and its kin in Fortran (fortran/sentinels.cpp).
//
// Each Fortran library has its own copy of them. When redirect.c loads Weft's library ahead of a dlopen, the
// two would bind to different copies. Those of a preloaded module come before both.
typedef struct {
  _Alignas(64) char bytes[128];
} CommonBlock;

#pragma GCC visibility push(default)

// MPICH's, which the standard ABI uses too.
CommonBlock mpipriv1_, mpipriv2_, mpiprivc_, mpifcmb5_, mpifcmb9_, mpifcmba_;

// Open MPI's.
CommonBlock mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_buffer_automatic_;
CommonBlock mpi_fortran_unweighted_, mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_;
CommonBlock mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_;
CommonBlock mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

#pragma GCC visibility pop
