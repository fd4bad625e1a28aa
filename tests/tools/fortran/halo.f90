! Ranks 0 and 1 receive from each other, in a procedure of a module.
module halo
  use mpi
contains
  subroutine exchange(rank)
    integer :: rank, word, error
    call MPI_Recv(word, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine
end module

program heat
  use halo
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call exchange(rank)
  call MPI_Finalize(error)
end program
