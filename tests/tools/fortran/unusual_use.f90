! Correct uses of MPI, on two ranks. `mpiexec --check` must be silent, and so must MPI_Finalize.
program unusual_use
  use mpi_f08
  implicit none
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call freed_send()
  call temporary()
  call MPI_Finalize()

contains

  ! A pair straddles the gaps of the section, so it is sent from a copy.
  subroutine freed_send()
    integer, asynchronous, save :: grid(2, 4) = 7
    integer :: got(4)
    type(MPI_Datatype) :: pair
    type(MPI_Request) :: request
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    if (rank == 0) call MPI_Issend(grid(1, :), 2, pair, 1, 0, MPI_COMM_WORLD, request)
    if (rank == 0) call MPI_Request_free(request)
    call MPI_Barrier(MPI_COMM_WORLD)
    if (rank == 1) call MPI_Recv(got, 4, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    if (rank == 1 .and. any(got /= 7)) error stop
    call MPI_Type_free(pair)
  end subroutine

  ! An optimising compiler gives the value of `2 * terms` the place of `few`.
  subroutine temporary()
    integer :: few(40)
    real(8), save :: terms(400) = 1, sums(400)
    call MPI_Allreduce(2 * terms, sums, 400, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    few = rank
    call MPI_Bcast(few, 40, MPI_INTEGER, 0, MPI_COMM_WORLD)
  end subroutine
end program
