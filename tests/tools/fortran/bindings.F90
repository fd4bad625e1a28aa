! Each way in which an argument differs from C, for two ranks or more. -DF08 and -DMODULE choose a module
! instead of mpif.h.
#ifdef F08
#define HANDLE(name) type(name)
#define A_STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, name) status%name
#define FIELD_OF(statuses, i, name) statuses(i)%name
#else
#define HANDLE(name) integer
#define A_STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, name) status(name)
#define FIELD_OF(statuses, i, name) statuses(name, i)
#endif
#define CHECK(condition) if (.not. (condition)) call failed(__LINE__)

module cases
  use, intrinsic :: iso_c_binding
#if defined F08
  use mpi_f08
#elif defined MODULE
  use mpi
#endif
  implicit none
#if !defined F08 && !defined MODULE
  include 'mpif.h'
#endif
  integer, parameter :: wide = MPI_ADDRESS_KIND
  integer :: rank, ranks, left, right, e, last_error
  integer(wide) :: deleted = 0

contains

  subroutine failed(line)
    integer :: line
    print *, 'rank', rank, 'failed at line', line
    call MPI_Abort(MPI_COMM_WORLD, 1, e)
  end subroutine

  subroutine statuses_and_indices()
    integer, parameter :: many = 100
    integer, asynchronous :: got(many), sent(many)
    integer :: i, n, done, places(many)
    logical :: flag
    HANDLE(MPI_Request) :: requests(many)
    A_STATUS(status)
    STATUSES(statuses, many)
    sent = [(1000 * rank + i, i = 1, many)]
    call MPI_Sendrecv(sent, 3, MPI_INTEGER, right, 7, got, many, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, &
                      MPI_COMM_WORLD, status, e)
    call MPI_Get_count(status, MPI_INTEGER, n, e)
    CHECK(n == 3 .and. FIELD(status, MPI_SOURCE) == left .and. FIELD(status, MPI_TAG) == 7)

    do i = 1, many
      call MPI_Irecv(got(i), 1, MPI_INTEGER, left, i, MPI_COMM_WORLD, requests(i), e)
    end do
    call MPI_Testany(many, requests, n, flag, status, e)
    CHECK(.not. flag .and. n == MPI_UNDEFINED)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Send(sent(70), 1, MPI_INTEGER, right, 70, MPI_COMM_WORLD, e)
    call MPI_Waitany(many, requests, n, MPI_STATUS_IGNORE, e)
    CHECK(n == 70 .and. requests(70) == MPI_REQUEST_NULL)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    do i = 1, many
      if (i /= 70) call MPI_Send(sent(i), 1, MPI_INTEGER, right, i, MPI_COMM_WORLD, e)
    end do
    done = 1
    do while (done < many)
      call MPI_Waitsome(many, requests, n, places, statuses, e)
      CHECK(all([(FIELD_OF(statuses, i, MPI_TAG) == places(i), i = 1, n)]))
      done = done + n
    end do
    call MPI_Waitall(many, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(got == sent + 1000 * (left - rank)))
    CHECK(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0)
  end subroutine

  subroutine special_addresses()
    integer, volatile :: value
    integer :: in, out
    integer(wide) :: address(1), size
    logical :: is_weighted
    integer, pointer :: memory(:)
    type(c_ptr) :: base
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: graph
    value = 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    CHECK(value == ranks)

    value = rank + 5
    call MPI_Get_address(value, address(1), e)
    call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, e)
    call MPI_Type_free(absolute, e)
    CHECK(value == 6 .and. absolute == MPI_DATATYPE_NULL)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, is_weighted, e)
    CHECK(.not. is_weighted)
    call MPI_Neighbor_alltoallw(rank, [1], [0_wide], [MPI_INTEGER], in, [1], [0_wide], [MPI_INTEGER], graph, e)
    CHECK(in == left)
    call MPI_Comm_free(graph, e)

    size = 40
    call MPI_Alloc_mem(size, MPI_INFO_NULL, base, e)
    call c_f_pointer(base, memory, [10])
    memory = 3
    call MPI_Free_mem(memory, e)
  end subroutine

  subroutine arrays()
    integer :: i, sent(ranks), got(ranks), integers(2), dims(2), coords(2)
    integer(wide) :: addresses(1)
    logical :: periods(2)
    HANDLE(MPI_Datatype) :: types(ranks), triple
    HANDLE(MPI_Group) :: world, evens
    HANDLE(MPI_Comm) :: grid
    types = MPI_INTEGER
    sent = [(10 * rank + i, i = 0, ranks - 1)]
    call MPI_Alltoallw(sent, [(1, i = 1, ranks)], [(4 * i, i = 0, ranks - 1)], types, &
                       got, [(1, i = 1, ranks)], [(4 * i, i = 0, ranks - 1)], types, MPI_COMM_WORLD, e)
    CHECK(all(got == [(10 * i + rank, i = 0, ranks - 1)]))

    call MPI_Type_contiguous(3, MPI_REAL, triple, e)
    call MPI_Type_get_contents(triple, 2, 1, 2, integers, addresses, types, e)
    CHECK(integers(1) == 3 .and. types(1) == MPI_REAL .and. types(2) == MPI_INTEGER)

    call MPI_Comm_group(MPI_COMM_WORLD, world, e)
    call MPI_Group_range_incl(world, 1, reshape([0, ranks - 1, 2], [3, 1]), evens, e)
    call MPI_Group_size(evens, i, e)
    CHECK(i == (ranks + 1) / 2)

    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.false., .true.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periods, coords, e)
    CHECK(all(periods .eqv. [.false., .true.]))
  end subroutine

  subroutine strings()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: value
    character(len=4) :: short(2)
    integer :: length
    logical :: found
    HANDLE(MPI_Info) :: info
    call MPI_Comm_set_name(MPI_COMM_SELF, '  only me   ', e)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
    CHECK(name == '  only me' .and. length == 9)
#ifndef F08
    short = 'keep'
    call MPI_Comm_get_name(MPI_COMM_SELF, short(1), length, e)
    CHECK(short(1) == '  on' .and. short(2) == 'keep' .and. length == 4)
#endif

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, ' colour ', ' deep red ', e)
    call MPI_Info_get_nthkey(info, 0, name, e)
    CHECK(name == 'colour')
    length = 0
    call MPI_Info_get_string(info, 'colour', length, value, found, e)
    CHECK(found .and. length == 8)
    length = 4
    call MPI_Info_get_string(info, 'colour', length, value, found, e)
    CHECK(value == 'deep' .and. length == 8)
    length = 1000
    call MPI_Info_get_string(info, 'size', length, value, found, e)
    CHECK(.not. found .and. length == 1000)
    short = 'keep'
    call MPI_Info_get(info, 'colour', 4, short(1), found, e)
    CHECK(short(1) == 'deep' .and. short(2) == 'keep')
    call MPI_Info_free(info, e)
  end subroutine

  subroutine add_state(comm, key, state, in, out, flag, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(wide) :: state, in, out
    logical :: flag
    out = in + state
    flag = comm == MPI_COMM_WORLD
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(wide) :: value, state
    deleted = value
    ierror = MPI_SUCCESS
  end subroutine

  subroutine attributes()
    integer(wide), parameter :: big = 2_wide**40
    integer(wide) :: value, address
    integer :: key, plain_key, small
    integer, asynchronous :: memory(4)
    logical :: found
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Win) :: window
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value == huge(0))
    call MPI_Win_create(memory, 16_wide, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
    call MPI_Get_address(memory, address, e)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, found, e)
    CHECK(value == address)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found, e)
    CHECK(value == 16)
    call MPI_Win_free(window, e)

    call MPI_Comm_create_keyval(add_state, note_deletion, key, 5_wide, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, plain_key, 0_wide, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, big, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, plain_key, -big, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, plain_key, e)
    call MPI_Comm_get_attr(copy, plain_key, value, found, e)
    CHECK(found .and. value == -big)
    call MPI_Comm_free(copy, e)
    CHECK(deleted == big + 5)
#ifndef F08
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
    call MPI_Attr_put(MPI_COMM_WORLD, key, -3, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Attr_get(copy, key, small, found, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    CHECK(small == -3 .and. value == -3)
#endif
  end subroutine

  subroutine append_digit(in, inout, length, datatype)
    integer :: length
    HANDLE(MPI_Datatype) :: datatype
#ifdef F08
    type(c_ptr), value :: in, inout
    integer, pointer :: a(:), b(:)
    call c_f_pointer(in, a, [length])
    call c_f_pointer(inout, b, [length])
    b = 10 * a + b
#else
    integer :: in(length), inout(length)
    inout = 10 * in + inout
#endif
    CHECK(datatype == MPI_INTEGER)
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_SELF) last_error = code
  end subroutine

  subroutine query(state, status, ierror)
    integer(wide) :: state
    A_STATUS(status)
    integer :: ierror
    FIELD(status, MPI_TAG) = int(state)
    call MPI_Status_set_elements(status, MPI_BYTE, 0, ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(wide) :: state
    integer :: ierror
    deleted = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, is_complete, ierror)
    integer(wide) :: state
    logical :: is_complete
    integer :: ierror
    ierror = merge(MPI_ERR_OTHER, MPI_SUCCESS, is_complete)
  end subroutine

  subroutine callbacks()
    integer :: digits(2), code, class
    integer(wide) :: state
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Request) :: request
    A_STATUS(status)
    call MPI_Op_create(append_digit, .false., op, e)
    digits = [3, 4]
    call MPI_Reduce_local([1, 2], digits, 2, MPI_INTEGER, op, e)
    CHECK(all(digits == [13, 24]))

    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Send(digits, 1, MPI_INTEGER, 1, 0, MPI_COMM_SELF, code)
    call MPI_Error_class(code, class, e)
    CHECK(class == MPI_ERR_RANK .and. last_error == code)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, e)

    state = 42
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    state = 0
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    CHECK(FIELD(status, MPI_TAG) == 42 .and. deleted == 42)
  end subroutine

  subroutine write_negated(user, datatype, count, stored, position, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(wide) :: state
#ifdef F08
    type(c_ptr), value :: user, stored
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(stored, to, [count])
    to = -from(position + 1:)
#else
    integer :: user(*), stored(count)
    stored = -user(position + 1:position + count)
#endif
    ierror = merge(MPI_SUCCESS, MPI_ERR_OTHER, datatype == MPI_INTEGER .and. state == 4)
  end subroutine

  subroutine extent_is_state(datatype, extent, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer(wide) :: extent, state
    integer :: ierror
    extent = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine files()
    integer(MPI_OFFSET_KIND) :: place
    integer :: got(2)
    HANDLE(MPI_File) :: file
#if defined MODULE && defined MPICH
    external MPI_CONVERSION_FN_NULL  ! which MPICH 4.0 leaves out
#endif
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, write_negated, extent_is_state, 4_wide, e)
    call MPI_File_open(MPI_COMM_WORLD, 'numbers  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, e)
    place = 8 * rank
    call MPI_File_set_view(file, place, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL, e)
    call MPI_File_write(file, [1, rank], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(all(got == [-1, -rank]))
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
  end subroutine

  ! Each child sends back its arguments, joined.
  subroutine spawning()
    character(len=1000) :: programs(2)
    character(len=8) :: arguments(2, 3), answer
    HANDLE(MPI_Comm) :: children
    call get_command_argument(0, programs(1))
    programs(2) = programs(1)
    arguments(1, :) = [character(len=8) :: ' a b', 'c', ' ']
    arguments(2, :) = [character(len=8) :: 'd', ' ', 'unseen']
    call MPI_Comm_spawn_multiple(2, programs, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
    if (rank == 0) then
      call MPI_Recv(answer, 8, MPI_CHARACTER, 0, 0, children, MPI_STATUS_IGNORE, e)
      CHECK(answer == 'a b+c')
      call MPI_Recv(answer, 8, MPI_CHARACTER, 1, 0, children, MPI_STATUS_IGNORE, e)
      CHECK(answer == 'd+')
    end if
    call MPI_Comm_disconnect(children, e)
    CHECK(MPI_ERRCODES_IGNORE(1) == 0)
  end subroutine

  subroutine answer_parent(parent)
    HANDLE(MPI_Comm) :: parent
    character(len=8) :: first, second, answer
    call get_command_argument(1, first)
    call get_command_argument(2, second)
    answer = trim(first) // '+' // second
    call MPI_Send(answer, 8, MPI_CHARACTER, 0, 0, parent, e)
    call MPI_Comm_disconnect(parent, e)
  end subroutine

  subroutine old_names()
#if defined F08 || defined MODULE
    real(8) :: numbers(2, 2)
    integer :: size
    call MPI_Sizeof(numbers(:, 1), size, e)
    CHECK(size == 8)
    CHECK(MPI_Aint_diff(MPI_Aint_add(100_wide, 12_wide), 100_wide) == 12)
#else
    integer :: pair, extent
    call MPI_Type_struct(2, [1, 1], [0, 12], [MPI_INTEGER, MPI_REAL], pair, e)
    call MPI_Type_extent(pair, extent, e)
    CHECK(extent == 16 .and. MPI_COMBINER_STRUCT_INTEGER /= MPI_COMBINER_STRUCT)
#endif
  end subroutine
end module

program bindings
  use cases
  implicit none
  HANDLE(MPI_Comm) :: parent
  real(8) :: start
  call MPI_Init(e)
  start = MPI_Wtime()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call MPI_Comm_get_parent(parent, e)
  if (parent /= MPI_COMM_NULL) then
    call answer_parent(parent)
  else
    call statuses_and_indices()
    call special_addresses()
    call arrays()
    call strings()
    call attributes()
    call callbacks()
    call files()
    call spawning()
    call old_names()
    CHECK(MPI_Wtime() > start)
    if (rank == 0) print '(a)', 'passed'
  end if
  call MPI_Finalize(e)
end program
