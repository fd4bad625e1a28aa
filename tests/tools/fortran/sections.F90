! Array sections in mpi_f08, against what Fortran's own assignment does with them. For two ranks or more.
#define CHECK(condition) if (.not. (condition)) call failed(__LINE__)

program sections
  use mpi_f08
  implicit none
  integer, parameter :: n = 6
  integer :: rank, ranks, left, right, round
  integer(8) :: seed = 20240229
  integer, target, asynchronous :: source(n, n, n), goal(n, n, n)
  integer :: low(3), high(3), step(3)
  type(MPI_Datatype) :: pair

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)
  do round = 1, 400
    call choose_section()
    call random_transfer(source(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3)), &
                         goal(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3)))
  end do
  call collectives()
  call components()
  call windows()
  call large_counts()
  call refusals()
  call freed_requests()
  if (rank == 0) print '(a)', 'passed'
  call MPI_Finalize()

contains

  subroutine failed(line)
    integer :: line
    print *, 'rank', rank, 'failed at line', line, 'in round', round
    call MPI_Abort(MPI_COMM_WORLD, 1)
  end subroutine

  ! From 1 to `most`, and the same on every rank.
  integer function draw(most)
    integer, intent(in) :: most
    seed = modulo(seed * 48271, 2147483647_8)
    draw = 1 + int(modulo(seed, int(most, 8)))
  end function

  subroutine choose_section()
    integer :: i
    do i = 1, 3
      low(i) = draw(n)
      high(i) = draw(n)
      step(i) = sign(draw(3), high(i) - low(i))
      if (draw(4) > 1) cycle
      low(i) = 1
      high(i) = n
      step(i) = 1
    end do
  end subroutine

  subroutine reset()
    integer :: i
    source = reshape([(1000 * rank + i, i = 1, n**3)], shape(source))
    goal = -1
  end subroutine

  ! A pair may straddle a gap, and then needs a copy.
  subroutine random_transfer(from, to)
    integer, asynchronous :: from(:, :, :), to(:, :, :)
    integer :: width, items, got
    integer :: expected(size(from))
    logical :: is_done
    type(MPI_Datatype) :: type
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    width = draw(2)
    type = merge(pair, MPI_INTEGER, width == 2)
    items = draw(size(from) / width + 1) - 1
    call reset()
    select case (draw(3))
    case (1)
      call MPI_Sendrecv(from, items, type, right, 0, to, items, type, left, 0, MPI_COMM_WORLD, statuses(1))
    case (2)
      call MPI_Irecv(to, size(to) / width, type, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(from, items, type, right, 0, MPI_COMM_WORLD, requests(2))
      is_done = .false.
      do while (.not. is_done)
        call MPI_Testall(2, requests, is_done, statuses)
      end do
    case (3)
      source = 0
      call MPI_Recv_init(to, items, type, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Send_init(from, items, type, right, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call reset()
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      CHECK(all(goal == -1))
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, statuses)
      call MPI_Request_free(requests(1))
      call MPI_Request_free(requests(2))
    end select
    call MPI_Get_count(statuses(1), type, got)
    expected = pack(from, .true.) + 1000 * (left - rank)
    expected(items * width + 1:) = -1
    CHECK(got == items .and. all(pack(to, .true.) == expected) .and. count(goal /= -1) == items * width)
  end subroutine

  subroutine collectives()
    integer, asynchronous :: table(3, ranks)
    integer :: i, offset, position
    type(MPI_Request) :: request
    offset = 1000 * ranks * (ranks - 1) / 2
    call reset()
    call MPI_Iallreduce(source(1, :, :), goal(:, 2, :), n * n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    CHECK(all(goal(:, 2, :) == ranks * (source(1, :, :) - 1000 * rank) + offset) .and. count(goal /= -1) == n * n)

    table = -1
    table(2, rank + 1) = rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, table(2, :), 1, MPI_INTEGER, MPI_COMM_WORLD)
    CHECK(all(table(2, :) == [(i, i = 0, ranks - 1)]) .and. all(table(1:3:2, :) == -1))

    call MPI_Bcast_init(table(3, :), ranks, MPI_INTEGER, 0, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do i = 1, 2
      table(3, :) = i + rank
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      CHECK(all(table(3, :) == i))
    end do
    call MPI_Request_free(request)

    call reset()
    position = 0
    call MPI_Pack(source(2, 1, :), n, MPI_INTEGER, goal(3, :, 1), 4 * n, position, MPI_COMM_WORLD)
    CHECK(all(goal(3, :, 1) == source(2, 1, :)))
  end subroutine

  subroutine components()
    type particle
      real(8) :: mass
      integer :: id
    end type
    type(particle), target, asynchronous :: particles(4)
    integer, pointer :: ids(:)
    particles = particle(1.5, 0)
    ids => particles%id
    call receive_through(ids)
    CHECK(all(particles%id == [1, 2, 3, 4]) .and. all(particles%mass == 1.5))
  end subroutine

  ! Only here does gfortran describe a component without first making a copy of its own.
  subroutine receive_through(ids)
    integer, pointer, asynchronous :: ids(:)
    type(MPI_Request) :: request
    call MPI_Irecv(ids, 4, MPI_INTEGER, left, 0, MPI_COMM_WORLD, request)
    call MPI_Send([1, 2, 3, 4], 4, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine windows()
    integer, asynchronous :: exposed(n)
    integer :: code
    type(MPI_Win) :: window
    call reset()
    exposed = 0
    call MPI_Win_create(exposed, 4_MPI_ADDRESS_KIND * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Accumulate(source(1, :, 1), n, MPI_INTEGER, right, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(goal(2, 2, :), n, MPI_INTEGER, right, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    CHECK(all(goal(2, 2, :) == source(1, :, 1)))

    call MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN)
    call MPI_Put(source(1, :, 1), 1, pair, right, 0_MPI_ADDRESS_KIND, 1, pair, window, code)
    CHECK(says(code, 'MPI_Put: origin_addr is an array section with gaps, and an item of the datatype straddles'))
    call MPI_Win_free(window)
  end subroutine

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**33, few = n
    integer(MPI_COUNT_KIND) :: size
    type(MPI_Datatype) :: huge_type
    type(MPI_Status) :: status
    call MPI_Type_contiguous(count=many, oldtype=MPI_BYTE, newtype=huge_type)
    call PMPI_Type_size(huge_type, size)
    CHECK(size == many)
    call reset()
    call MPI_Sendrecv(source(1, 1, :), few, MPI_INTEGER, 0, 0, goal(1, :, 1), few, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
                      status)
    call MPI_Get_count(status, MPI_INTEGER, size)
    CHECK(size == n .and. all(goal(1, :, 1) == source(1, 1, :)))
  end subroutine

  logical function says(code, words)
    integer :: code, class, length
    character(len=*) :: words
    character(len=MPI_MAX_ERROR_STRING) :: text
    call MPI_Error_class(code, class)
    call MPI_Error_string(code, text, length)
    says = class == MPI_ERR_BUFFER .and. index(text, words) > 0
  end function

  subroutine refusals()
    integer :: code
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Recv(goal(1, :, 1), n + 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, code)
    CHECK(says(code, 'MPI_Recv: buf is an array section with gaps, and the count and the datatype reach beyond it'))
    call MPI_Buffer_attach(goal(1, :, :), 100, code)
    CHECK(says(code, 'must be contiguous'))
  end subroutine

  ! A pair straddles the gaps of these sections, so they are copied.
  subroutine freed_requests()
    integer :: code, i, got(n)
    type(MPI_Request) :: request
    call reset()
    do i = 1, n
      call MPI_Issend(source(i, :, 1), n / 2, pair, 0, 0, MPI_COMM_SELF, request)
      call MPI_Request_free(request)
      CHECK(request == MPI_REQUEST_NULL)
      call MPI_Recv(got, n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
      CHECK(all(got == source(i, :, 1)))
    end do
    call MPI_Irecv(goal(1, :, 1), n / 2, pair, 0, 0, MPI_COMM_SELF, request)
    call MPI_Request_free(request, code)
    CHECK(code /= MPI_SUCCESS)
    call MPI_Send(got, n, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    CHECK(all(goal(1, :, 1) == got))
  end subroutine
end program
