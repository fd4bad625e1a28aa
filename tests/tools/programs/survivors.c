// survivors SEED ROUNDS [KILLS MICROSECONDS [FILE]]: rounds of seeded communication, with recovery from any
// death.
//
// Every result of a call that succeeds is checked, and at the end the survivors compare what they have agreed
// on. Under `weft sim` the simulator kills the ranks. Otherwise up to KILLS of them have the kernel send them
// SIGKILL within MICROSECONDS, which hits at any instruction. FILE is used for collective I/O.
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { most_ranks = 64, most_count = 40000 };

static MPI_Comm comm;
static int rank, size, has_failed;
static unsigned long long state;
static unsigned history;
static int *sent, *received;
static const char* file_name;

static int below(int limit) {
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (int)((state >> 33) % (unsigned)limit);
}

static void require(int holds, const char* what, int line) {
  if (holds) return;
  printf("line %d: rank %d of %d: %s does not hold\n", line, rank, size, what);
  fflush(stdout);
  MPI_Abort(MPI_COMM_WORLD, 2);
}
#define REQUIRE(condition) require(condition, #condition, __LINE__)

static int succeeds(int code, int line) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  if (code == MPI_SUCCESS) return 1;
  MPI_Error_string(code, text, &length);
  require(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED, text, line);
  has_failed = 1;
  return 0;
}
#define OK(call) succeeds(call, __LINE__)

// True on all ranks if no call has failed on any, and no member is dead.
static int all_is_well(void) {
  int flag = !has_failed;
  const int code = MPIX_Comm_agree(comm, &flag);
  REQUIRE(code == MPI_SUCCESS || code == MPIX_ERR_PROC_FAILED);
  history = history * 31 + 2 * flag + (code == MPI_SUCCESS);
  return flag && code == MPI_SUCCESS;
}

static void shrink(int is_blocking) {
  MPI_Comm smaller;
  MPI_Request request;
  if (is_blocking) {
    REQUIRE(MPIX_Comm_shrink(comm, &smaller) == MPI_SUCCESS);
  } else {
    MPIX_Comm_ishrink(comm, &smaller, &request);
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  }
  MPI_Comm_free(&comm);
  comm = smaller;
  MPI_Comm_rank(comm, &rank);
  const int size_before = size;
  MPI_Comm_size(comm, &size);
  REQUIRE(size < size_before);
  history = history * 31 + size;
  has_failed = 0;
}

static void fill(int count, int value) {
  for (int i = 0; i < count; ++i) sent[i] = value + i;
}

static int holds_run(const int* values, int count, int first, int step) {
  for (int i = 0; i < count; ++i)
    if (values[i] != first + i * step) return 0;
  return 1;
}

// These need no revocation: a rank that gives up a collective tells the others.
static void collective(MPI_Comm on, int kind, int count) {
  int own, all;
  MPI_Request request;
  MPI_Comm_rank(on, &own);
  MPI_Comm_size(on, &all);
  const int sum = all * (all - 1) / 2, each = count / all, root = count % all;
  fill(count, own);
  if (kind == 0) OK(MPI_Barrier(on));
  if (kind == 1 && OK(MPI_Bcast(sent, count, MPI_INT, root, on))) REQUIRE(holds_run(sent, count, root, 1));
  if (kind == 2 && OK(MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, on)))
    REQUIRE(holds_run(received, count, sum, all));
  if (kind == 3 && OK(MPI_Alltoall(sent, each, MPI_INT, received, each, MPI_INT, on)))
    for (int from = 0; from < all; ++from)
      REQUIRE(holds_run(received + from * each, each, from + own * each, 1));
  if (kind == 4 && OK(MPI_Gather(sent, each, MPI_INT, received, each, MPI_INT, root, on)) && own == root)
    for (int from = 0; from < all; ++from) REQUIRE(holds_run(received + from * each, each, from, 1));
  if (kind == 5 && OK(MPI_Scan(sent, received, count, MPI_INT, MPI_SUM, on)))
    REQUIRE(holds_run(received, count, own * (own + 1) / 2, own + 1));
  if (kind == 6) {
    MPI_Request other;
    MPI_Iallreduce(sent, received, count, MPI_INT, MPI_SUM, on, &request);
    MPI_Ibarrier(on, &other);
    OK(MPI_Wait(&other, MPI_STATUS_IGNORE));
    if (OK(MPI_Wait(&request, MPI_STATUS_IGNORE))) REQUIRE(holds_run(received, count, sum, all));
  }
  if (kind == 7) {
    MPI_Allreduce_init(sent, received, count, MPI_INT, MPI_SUM, on, MPI_INFO_NULL, &request);
    for (int start = 0; start < 3 && !has_failed; ++start) {
      MPI_Start(&request);
      if (OK(MPI_Wait(&request, MPI_STATUS_IGNORE))) REQUIRE(holds_run(received, count, sum, all));
    }
    MPI_Request_free(&request);
  }
}

static void collectives(int repeats, int kind, int count) {
  for (int i = 0; i < repeats && !has_failed; ++i) collective(comm, (kind + i * (kind % 2)) % 8, count);
}

static void ring(int repeats, int is_blocking, int count) {
  const int left = (rank + size - 1) % size, right = (rank + 1) % size;
  for (int i = 0; i < repeats && !has_failed; ++i) {
    fill(count, rank + i);
    if (is_blocking) {
      OK(MPI_Sendrecv(sent, count, MPI_INT, right, 1, received, count, MPI_INT, left, 1, comm,
                      MPI_STATUS_IGNORE));
    } else {
      MPI_Request requests[2];
      MPI_Status statuses[2];
      MPI_Irecv(received, count, MPI_INT, left, 1, comm, &requests[0]);
      MPI_Issend(sent, count, MPI_INT, right, 1, comm, &requests[1]);
      if (MPI_Waitall(2, requests, statuses) != MPI_SUCCESS) {
        MPIX_Comm_revoke(comm);
        for (int j = 0; j < 2; ++j)
          OK(statuses[j].MPI_ERROR == MPI_ERR_PENDING ? MPI_Wait(&requests[j], MPI_STATUS_IGNORE)
                                                      : statuses[j].MPI_ERROR);
        REQUIRE(has_failed);
      }
    }
    if (!has_failed) REQUIRE(holds_run(received, count, left + i, 1));
  }
  if (has_failed) MPIX_Comm_revoke(comm);
}

// Rank 0 takes each rank's messages in order, and goes on with its receive after each death.
static void farm(int repeats, int count) {
  int next[most_ranks] = {0}, owed = (size - 1) * repeats;
  for (int i = 0; i < repeats && rank != 0 && !has_failed; ++i) {
    fill(count, i);
    OK(MPI_Send(sent, count, MPI_INT, 0, 2, comm));
  }
  MPI_Request request = MPI_REQUEST_NULL;
  for (int is_dead[most_ranks] = {0}; rank == 0 && owed > 0;) {
    MPI_Status status;
    if (request == MPI_REQUEST_NULL) MPI_Irecv(received, count, MPI_INT, MPI_ANY_SOURCE, 2, comm, &request);
    const int code = MPI_Wait(&request, &status);
    if (code == MPI_SUCCESS) {
      REQUIRE(holds_run(received, count, next[status.MPI_SOURCE]++, 1));
      owed -= !is_dead[status.MPI_SOURCE];
      continue;
    }
    REQUIRE(code == MPIX_ERR_PROC_FAILED ||
            (code == MPIX_ERR_PROC_FAILED_PENDING && request != MPI_REQUEST_NULL));
    MPI_Group dead, all;
    int count_of_dead;
    MPIX_Comm_ack_failed(comm, size, &count_of_dead);
    MPIX_Comm_get_failed(comm, &dead);
    MPI_Comm_group(comm, &all);
    REQUIRE(count_of_dead > 0);
    for (int i = 0, which; i < count_of_dead; ++i) {
      MPI_Group_translate_ranks(dead, 1, &i, all, &which);
      if (!is_dead[which]++) owed -= repeats - next[which];
    }
    MPI_Group_free(&dead);
    MPI_Group_free(&all);
    has_failed = 1;
  }
  if (request == MPI_REQUEST_NULL) return;
  MPI_Cancel(&request);
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void communicators(int kind, int count) {
  MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL, merged = MPI_COMM_NULL;
  OK(kind % 2 == 0 && size > 1 ? MPI_Comm_split(comm, rank % 2, rank, &half) : MPI_Comm_dup(comm, &half));
  if (all_is_well()) {
    collective(half, kind, count);
    if (kind % 2 == 0 && size > 1) {
      OK(MPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 3, &inter));
      if (all_is_well() && OK(MPI_Barrier(inter)) && OK(MPI_Intercomm_merge(inter, rank % 2, &merged))) {
        int merged_size;
        MPI_Comm_size(merged, &merged_size);
        REQUIRE(merged_size == size);
      }
    }
  }
  MPI_Comm* const made[] = {&half, &inter, &merged};
  for (int i = 0; i < 3; ++i)
    if (*made[i] != MPI_COMM_NULL) MPI_Comm_free(made[i]);
}

static void window(int repeats, int kind, int count) {
  MPI_Win win = MPI_WIN_NULL;
  int* memory = received;
  const MPI_Aint bytes = count * (MPI_Aint)sizeof(int);
  OK(kind % 2 ? MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, comm, &win)
              : MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &memory, &win));
  for (int i = 0; i < count && !has_failed; ++i) memory[i] = 0;
  if (all_is_well()) {
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    fill(count, 0);
    for (int i = 0; i < repeats && !has_failed; ++i) {
      if (!OK(kind < 3   ? MPI_Win_fence(0, win)
              : kind < 6 ? MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win)
                         : MPI_Win_lock_all(0, win)))
        break;
      OK(MPI_Accumulate(sent, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win));
      OK(kind < 3 ? MPI_Win_fence(0, win) : kind < 6 ? MPI_Win_unlock(0, win) : MPI_Win_unlock_all(win));
    }
    if (all_is_well() && rank == 0) REQUIRE(holds_run(memory, count, 0, repeats * size));
  }
  if (win != MPI_WIN_NULL) REQUIRE(MPI_Win_free(&win) == MPI_SUCCESS && win == MPI_WIN_NULL);
}

static void file(int kind, int count) {
  MPI_File handle;
  MPI_Datatype every_nth;
  if (!OK(MPI_File_open(comm, file_name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle))) return;
  MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &every_nth);
  MPI_Type_commit(&every_nth);
  fill(count, rank);
  if (kind == 0) OK(MPI_File_write_shared(handle, sent, count, MPI_INT, MPI_STATUS_IGNORE));
  if (!has_failed &&
      OK(MPI_File_set_view(handle, rank * (MPI_Offset)sizeof(int), MPI_INT, every_nth, "native",
                           MPI_INFO_NULL)) &&
      OK(MPI_File_write_at_all(handle, 0, sent, count, MPI_INT, MPI_STATUS_IGNORE)) &&
      OK(MPI_File_sync(handle)) &&
      OK(MPI_File_read_at_all(handle, 0, received, count, MPI_INT, MPI_STATUS_IGNORE)))
    REQUIRE(holds_run(received, count, rank, 1));
  MPI_Type_free(&every_nth);
  OK(MPI_File_close(&handle));
  REQUIRE(handle == MPI_FILE_NULL);
}

static void play_round(void) {
  const int what = below(file_name ? 8 : 7), kind = below(8), repeats = 1 + below(below(4) ? 4 : 40);
  const int count = 1 + below(below(2) ? 8 : below(3) ? 2000 : most_count);
  if (what <= 1) collectives(repeats, kind, count);
  if (what == 2) ring(repeats, kind % 2, count);
  if (what == 3) farm(repeats, count);
  if (what == 4) communicators(kind, count);
  if (what == 5) window(1 + repeats % 8, kind, count);
  if (what == 6) collectives(200, kind, 1 + count % 8);
  if (what == 7) file(kind, count);
  if (!all_is_well()) shrink(kind < 6);
}

// A later victim often dies just after the one before, while the others recover.
static void set_up_kills(int kills, int microseconds) {
  long nanoseconds = 0;
  for (int left = 1 + below(kills), victim = below(size), done = 0; done < left && done < size - 1; ++done) {
    nanoseconds = done > 0 && below(2) ? nanoseconds + below(1500000) : 1 + 1000L * below(microseconds);
    if (victim == rank) {
      struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
      const struct itimerspec once = {{0, 0}, {nanoseconds / 1000000000, nanoseconds % 1000000000}};
      timer_t timer;
      REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
              timer_settime(timer, 0, &once, NULL) == 0);
    }
    victim = (victim + 1 + below(size / kills + 1)) % size;
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int rounds = atoi(argv[2]), microseconds = argc > 4 ? atoi(argv[4]) : 0;
  state = strtoull(argv[1], NULL, 10);
  file_name = argc > 5 ? argv[5] : NULL;
  sent = malloc(most_count * sizeof *sent);
  received = malloc(most_count * sizeof *received);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  REQUIRE(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm) == MPI_SUCCESS);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  REQUIRE(size <= most_ranks);
  if (microseconds > 0) set_up_kills(atoi(argv[3]), microseconds);

  const double end = MPI_Wtime() + (microseconds > 0 ? (microseconds + 3000) * 1e-6 : 0);
  for (int round = 1, is_over = 0; !is_over; ++round) {
    play_round();
    is_over = round >= rounds && MPI_Wtime() >= end;
    if (round >= rounds) MPIX_Comm_agree(comm, &is_over);
  }
  int all = (int)history, none = ~all;
  MPIX_Comm_agree(comm, &all);
  MPIX_Comm_agree(comm, &none);
  REQUIRE(all == (int)history && none == ~all);
  if (rank == 0 && microseconds > 0) printf("%d ranks agree\n", size);
  MPI_Comm_free(&comm);
  free(sent);
  free(received);
  MPI_Finalize();
  return 0;
}
