! The last rank dies, and the others recover, with the binding that INCLUDE, MODULE or F08 selects.
program recovery
#if defined(F08)
  use mpi_f08
  use mpi_f08_ext
  implicit none
  type(MPI_Comm) :: smaller
  type(MPI_Group) :: dead
  type(MPI_Request) :: request
#else
#if defined(MODULE)
  use mpi
  use mpi_ext
  implicit none
#else
  implicit none
  include 'mpif.h'
  include 'mpif-ext.h'
#endif
  integer :: smaller, dead, request
#endif
  integer :: rank, ranks, count, ierror
  integer, asynchronous :: flag
  integer(MPI_ADDRESS_KIND) :: tolerates
  logical :: is_revoked, found

  call MPI_Init(ierror)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, tolerates, found, ierror)
  if (.not. found .or. tolerates /= 1) error stop 'MPIX_FT'
  if (rank == ranks - 1) call exit(1)

  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  if (ierror /= MPIX_ERR_PROC_FAILED) error stop 'barrier'
  flag = 6 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, ierror)
  if (ierror /= MPIX_ERR_PROC_FAILED .or. flag /= 6) error stop 'agree'
  call MPIX_Comm_get_failed(MPI_COMM_WORLD, dead, ierror)
  call MPI_Group_size(dead, count, ierror)
  if (count /= 1) error stop 'get_failed'
  call MPIX_Comm_ack_failed(MPI_COMM_WORLD, ranks, count, ierror)
  if (count /= 1) error stop 'ack_failed'
  call MPIX_Comm_iagree(MPI_COMM_WORLD, flag, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  if (ierror /= MPI_SUCCESS) error stop 'iagree'
  call MPIX_Comm_revoke(MPI_COMM_WORLD, ierror)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked, ierror)
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  if (.not. is_revoked .or. ierror /= MPIX_ERR_REVOKED) error stop 'revoke'
  call MPIX_Comm_ishrink(MPI_COMM_WORLD, smaller, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_Allreduce(1, count, 1, MPI_INTEGER, MPI_SUM, smaller, ierror)
  print '(i0)', count
  call MPI_Finalize(ierror)
end program
