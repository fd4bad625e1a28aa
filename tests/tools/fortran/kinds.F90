! Sums numbers of some kind with some datatype, as its argument says, and prints whether the sum is right.
program kinds
#if defined(F08)
  use mpi_f08
#define DATATYPE type(MPI_Datatype)
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef INCLUDE
  include 'mpif.h'
#endif
#ifndef F08
#define DATATYPE integer(4)
#endif
#define SUM(x, type) call MPI_Allreduce(MPI_IN_PLACE, x, 3_4, type, MPI_SUM, MPI_COMM_WORLD, e); print *, all(x == n)
  integer(4) :: e, n
  integer :: integers(3) = 1
  real :: reals(3) = 1
  real(4) :: singles(3) = 1
  double precision :: doubles(3) = 1
  DATATYPE :: made
  character(10) :: what

  if (MPI_SUBARRAYS_SUPPORTED) stop 1
  call get_command_argument(1, what)
  call MPI_Init(e)
  call MPI_Type_size(MPI_REAL, n, e)
  call MPI_Comm_size(MPI_COMM_WORLD, n, e)
  select case (what)
  case ('integer'); SUM(integers, MPI_INTEGER)
  case ('real'); SUM(reals, MPI_REAL)
  case ('real4'); SUM(singles, MPI_REAL)
  case ('real8'); SUM(reals, MPI_REAL8)
  case ('double')
    SUM(reals, MPI_DOUBLE_PRECISION)
  case ('wide')
    SUM(doubles, MPI_DOUBLE_PRECISION)
  case ('vector'); call MPI_Type_vector(2_4, 1_4, 2_4, MPI_REAL, made, e)
  case ('struct'); call MPI_Type_create_struct(2_4, [1_4, 1_4], [0_8, 8_8], [MPI_REAL8, MPI_REAL], made, e)
  end select
  call MPI_Finalize(e)
end program
