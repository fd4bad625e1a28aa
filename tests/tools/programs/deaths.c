// deaths CASE [ARGUMENT]: ranks die at chosen points, and the others check what the calls then return.
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank, size, last;
static char *program, *argument;
static MPI_Comm world, parent;

static void require(int holds, const char* what, int line) {
  if (holds) return;
  printf("line %d: rank %d: %s does not hold\n", line, rank, what);
  fflush(stdout);
  MPI_Abort(MPI_COMM_WORLD, 2);
}
#define REQUIRE(condition) require(condition, #condition, __LINE__)

static int size_of(MPI_Comm comm) {
  int count = 0;
  MPI_Comm_size(comm, &count);
  return count;
}

static int count_dead(MPI_Comm comm) {
  MPI_Group dead;
  int count = 0;
  MPIX_Comm_get_failed(comm, &dead);
  MPI_Group_size(dead, &count);
  MPI_Group_free(&dead);
  return count;
}

static void last_rank_dies(void) {
  int flag = 1;
  MPIX_Comm_agree(world, &flag);
  if (rank == last) raise(SIGKILL);
}

// Works and shrinks until `wanted` ranks are left, and prints their ranks in MPI_COMM_WORLD.
static void go_on_with(int wanted) {
  static int values[20000], ranks[64];
  MPI_Comm comm = world;
  while (size_of(comm) > wanted) {
    while (MPI_Allreduce(MPI_IN_PLACE, values, 20000, MPI_INT, MPI_MAX, comm) == MPI_SUCCESS) usleep(1000);
    MPIX_Comm_revoke(comm);
    REQUIRE(MPIX_Comm_shrink(comm, &comm) == MPI_SUCCESS);
  }
  REQUIRE(MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm) == MPI_SUCCESS);
  for (int i = 0; i < size_of(comm) && rank == ranks[0]; ++i) printf(i ? " %d" : "left: %d", ranks[i]);
  if (rank == ranks[0]) printf("\n");
}

static void messages(void) {
  static char large[1 << 20];
  int value = 0, flag = 0;
  MPI_Request request;
  MPI_Status status;
  last_rank_dies();
  REQUIRE(MPI_Recv(&value, 1, MPI_INT, last, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  REQUIRE(MPI_Ssend(&value, 1, MPI_INT, last, 0, world) == MPIX_ERR_PROC_FAILED);
  REQUIRE(MPI_Send(large, sizeof large, MPI_CHAR, last, 0, world) == MPIX_ERR_PROC_FAILED);
  REQUIRE(MPI_Probe(last, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  REQUIRE(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &request);
  REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING);
  REQUIRE(MPI_Testall(1, &request, &flag, &status) == MPI_ERR_IN_STATUS && !flag);
  REQUIRE(status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
  REQUIRE(MPI_Barrier(world) == MPIX_ERR_PROC_FAILED);
  REQUIRE(MPIX_Comm_agree(world, &flag) == MPIX_ERR_PROC_FAILED);

  MPI_Group dead, all;
  MPIX_Comm_failure_ack(world);
  MPIX_Comm_failure_get_acked(world, &dead);
  MPI_Comm_group(world, &all);
  MPI_Group_translate_ranks(dead, 1, &flag, all, &value);
  REQUIRE(value == last);
  flag = ~(1 << rank);
  REQUIRE(MPIX_Comm_agree(world, &flag) == MPI_SUCCESS && flag == -(1 << last));
  REQUIRE(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % last, 0, world) == MPI_SUCCESS);
  REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && value == (rank + last - 1) % last);
  MPIX_Comm_agree(world, &flag);
  go_on_with(last);
}

// Reading more than 64 bytes from it ends the process, which so dies in the middle of the call.
static void* short_buffer(void) {
  const long page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + page, page, PROT_NONE);
  return pages + page - 64;
}

static void half_written_message(void) {
  char data[1000] = {0};
  MPI_Barrier(world);
  if (rank == last) MPI_Send(short_buffer(), sizeof data, MPI_CHAR, 0, 0, world);
  REQUIRE(MPI_Recv(data, sizeof data, MPI_CHAR, last, 0, world, MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED);
  for (int i = 0; i < 3000; ++i) {
    if (rank > 0) REQUIRE(MPI_Send(&i, 1, MPI_INT, 0, 1, world) == MPI_SUCCESS);
    for (int from = 1, got = -1; from < last && rank == 0; ++from)
      REQUIRE(MPI_Recv(&got, 1, MPI_INT, from, 1, world, MPI_STATUS_IGNORE) == MPI_SUCCESS && got == i);
  }
  MPIX_Comm_agree(world, &(int){1});
  go_on_with(last);
}

static void half_done_accumulate(void) {
  static double values[500], *memory;
  MPI_Win win;
  MPI_Win_allocate(sizeof values, 1, MPI_INFO_NULL, world, &memory, &win);
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  MPI_Win_lock_all(0, win);
  MPI_Barrier(world);
  while (MPI_Accumulate(rank == last ? short_buffer() : values, 500, MPI_DOUBLE, 0, 0, 500, MPI_DOUBLE,
                        MPI_SUM, win) == MPI_SUCCESS &&
         MPI_Win_flush(0, win) == MPI_SUCCESS && count_dead(world) == 0) {
  }
  MPI_Win_unlock_all(win);
  REQUIRE(MPI_Win_free(&win) == MPI_SUCCESS);
  go_on_with(last);
}

static void work(void) {
  MPI_Barrier(world);
  printf("%d %d\n", rank, getpid());
  fflush(stdout);
  go_on_with(atoi(argument));
}

static void stopped(void) {
  int flag = 1;
  printf("%d %d\n", rank, getpid());
  fflush(stdout);
  if (rank == last) raise(SIGSTOP);
  REQUIRE(MPI_Barrier(world) == MPI_SUCCESS && MPIX_Comm_agree(world, &flag) == MPI_SUCCESS);
  REQUIRE(count_dead(world) == 0);
}

static void all_die(void) {
  last_rank_dies();
  MPI_Barrier(world);
  exit(3);
}

static void abort_odd_ranks(void) {
  MPI_Comm half;
  MPI_Comm_split(world, rank % 2, 0, &half);
  MPIX_Comm_agree(world, &(int){1});
  MPI_Comm_set_errhandler(half, MPI_ERRORS_ABORT);
  if (rank == 1 && strcmp(argument, "call") == 0) MPI_Abort(half, 5);
  if (rank == 1) MPI_Send(&rank, 1, MPI_INT, size, 0, half);
  if (rank % 2 == 1) pause();
  go_on_with(size / 2);
}

static void abort_all(void) {
  if (rank == 1) MPI_Abort(world, 5);
  pause();
}

static void default_handler(void) {
  last_rank_dies();
  MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
  MPI_Barrier(world);
}

static void deadlock(void) {
  last_rank_dies();
  MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % last, 0, world, MPI_STATUS_IGNORE);
}

static void await_file(void) {
  last_rank_dies();
  while (access(argument, F_OK) != 0) usleep(1000);
}

static MPI_Comm spawn(char* which, char* with, MPI_Comm from) {
  MPI_Comm inter;
  REQUIRE(MPI_Comm_spawn(program, (char*[]){which, with, NULL}, 1, MPI_INFO_NULL, 0, from, &inter,
                         MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
  return inter;
}

// The last rank is replaced. Then the replacement, which is a job of its own, dies too and is replaced.
static void replace(void) {
  MPI_Comm comm = world;
  int deaths = parent == MPI_COMM_NULL ? 0 : atoi(argument);
  for (MPI_Comm inter = parent;; inter = spawn("replace", ++deaths == 1 ? "1" : "2", comm)) {
    if (inter != MPI_COMM_NULL) REQUIRE(MPI_Intercomm_merge(inter, inter == parent, &comm) == MPI_SUCCESS);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int members = 1;
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) printf("%d ranks after %d deaths\n", members, deaths);
    if (deaths == 2) return;
    MPIX_Comm_agree(comm, &(int){1});
    if (rank == members - 1) raise(SIGKILL);
    REQUIRE(MPI_Barrier(comm) == MPIX_ERR_PROC_FAILED);
    REQUIRE(MPIX_Comm_shrink(comm, &comm) == MPI_SUCCESS && size_of(comm) == members - 1);
  }
}

static void farm(void) {
  for (int task = 0; task < 3; ++task) {
    MPI_Comm worker = spawn("worker", task == 0 ? "crash" : task == 1 ? "abort" : "finish", MPI_COMM_SELF);
    int pid = 0;
    MPI_Recv(&pid, 1, MPI_INT, 0, 0, worker, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&worker);
    while (kill(pid, 0) == 0) usleep(1000);
  }
  printf("the farm has finished\n");
}

static void failing_parent(void) {
  MPI_Comm worker = spawn("worker", "outlive", MPI_COMM_SELF);
  MPI_Recv(&size, 1, MPI_INT, 0, 0, worker, MPI_STATUS_IGNORE);
  MPI_Comm_disconnect(&worker);
  MPI_Abort(world, 4);
}

static void worker(void) {
  MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 0, parent);
  MPI_Comm_disconnect(&parent);
  if (strcmp(argument, "crash") == 0) raise(SIGSEGV);
  if (strcmp(argument, "abort") == 0) MPI_Abort(world, 7);
  if (strcmp(argument, "outlive") == 0) sleep(4);
  printf("the worker has finished\n");
}

#define CASE(name) \
  { #name, name }
static const struct {
  const char* name;
  void (*run)(void);
} cases[] = {CASE(messages),
             CASE(half_written_message),
             CASE(half_done_accumulate),
             CASE(work),
             CASE(stopped),
             CASE(all_die),
             CASE(abort_odd_ranks),
             CASE(abort_all),
             CASE(default_handler),
             CASE(deadlock),
             CASE(await_file),
             CASE(replace),
             CASE(farm),
             CASE(failing_parent),
             CASE(worker)};

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  program = argv[0];
  argument = argv[2];
  world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_get_parent(&parent);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
  size = size_of(world);
  last = size - 1;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    if (strcmp(argv[1], cases[i].name) == 0) cases[i].run();
  return MPI_Finalize();
}
