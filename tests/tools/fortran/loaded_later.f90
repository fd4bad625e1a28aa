! A library for Python to load, as f2py would make it. It has its own copy of MPI's common blocks.
subroutine run() bind(C)
  implicit none
  include 'mpif.h'
  integer :: total, error

  call MPI_Init(error)
  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 0, 7, 0, 7, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
  print '(i0, 1x, i0)', total, sum(abs(MPI_STATUS_IGNORE))
  call MPI_Finalize(error)
end subroutine
