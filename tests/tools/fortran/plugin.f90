! A library for dlopen. It uses MPI's common blocks, and leaves a callback behind.
subroutine run() bind(C)
  implicit none
  include 'mpif.h'
  integer :: total, key, error
  integer(MPI_ADDRESS_KIND) :: nothing = 0

  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 0, 7, 0, 7, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
  print '(i0, 1x, i0)', total, MPI_STATUS_IGNORE(MPI_TAG)
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, nothing, error)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, nothing, error)
end subroutine
