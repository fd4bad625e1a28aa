! Sets attributes under a key that C made. Their values must live as long as any copy, and no longer.
program c_key
  use mpi
  implicit none
  integer, external :: heap_in_use
  integer(MPI_ADDRESS_KIND), parameter :: rounds = 3000
  integer(MPI_ADDRESS_KIND), volatile :: deleted = 0
  integer(MPI_ADDRESS_KIND) :: round, value
  integer :: key, copy, before, e
  logical :: found, all_right = .true.

  call MPI_Init(e)
  call make_key(key, deleted)
  do round = 1, rounds
    if (round == 100) before = heap_in_use()
    call MPI_Comm_set_attr(MPI_COMM_SELF, key, round, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    call MPI_Comm_set_attr(MPI_COMM_SELF, key, 0_MPI_ADDRESS_KIND, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    all_right = all_right .and. found .and. value == round
    call MPI_Comm_free(copy, e)
  end do
  print *, all_right, deleted == rounds * (rounds + 1), heap_in_use() - before < 20000
  call MPI_Finalize(e)
end program
