// Open MPI's common blocks. The loader warns if one is larger than an executable's copy of it.
#define BLOCK _Alignas(64) __attribute__((visibility("default"), section(".data")))
BLOCK int mpi_fortran_bottom_, mpi_fortran_in_place_;
BLOCK int mpi_fortran_unweighted_, mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_;
BLOCK int mpi_fortran_status_ignore_[6], mpi_fortran_statuses_ignore_[6];
BLOCK char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;
// Open MPI 5.0 lacks this one; see mpich_common_blocks.c.
_Alignas(64) __attribute__((visibility("default"))) int mpi_fortran_buffer_automatic_;
