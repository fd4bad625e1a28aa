! Faults for `mpiexec --check`, on two ranks. The argument picks one; with any other the program is correct.
program misuse
  use MODULE
  implicit none
  character(16) :: fault
  integer :: rank, error, numbers(8)
  real :: reals(8), grid(4, 4)
  complex :: pairs(4)

  call get_command_argument(1, fault)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  numbers = 0
  reals = 0
  grid = 0
  if (rank == 0) call MPI_Send(reals, 8, MPI_REAL, 1, 0, MPI_COMM_WORLD, error) ! type
  if (rank == 1 .and. fault == 'type') then
    call MPI_Recv(numbers, 8, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! type
  else if (rank == 1) then
    call MPI_Recv(pairs, 4, MPI_COMPLEX, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Bcast(grid(2, :), 4, MPI_REAL, 0, MPI_COMM_WORLD, error)
  call MPI_Allreduce(MPI_IN_PLACE, numbers, 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (fault == 'count') call MPI_Bcast(numbers, 9, MPI_INTEGER, 0, MPI_COMM_WORLD, error) ! count
  if (fault == 'variable') call MPI_Bcast(reals, 4, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error) ! variable
  if (fault == 'nested') call broadcast()
  call MPI_Finalize(error)
contains
  subroutine broadcast()
    integer :: two(2)
    call MPI_Bcast(two, 3, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  end subroutine
end program
