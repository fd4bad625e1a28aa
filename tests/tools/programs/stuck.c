/* More ways to wait for ever, or for long.
 *
 *   stuck CASE [PATH] */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, size, word[1 << 18];
static const char* path;

static void receive(int from, int tag) { MPI_Recv(word, 1, MPI_INT, from, tag, WORLD, IGNORE); }
static void send_to(int to, int tag) { MPI_Send(word, 1, MPI_INT, to, tag, WORLD); }
static void await_file(void) {
  while (access(path, F_OK) != 0) usleep(20000);
}

static void ring(void) { receive((rank + 1) % size, 42); }
static void wildcards(void) { receive(MPI_ANY_SOURCE, MPI_ANY_TAG); }
static void big_sends(void) { MPI_Send(word, 1 << 18, MPI_INT, rank ^ 1, 1, WORLD); }

static void flood(void) {
  for (int i = 0; i < 1000000; i++) MPI_Send(word, 256, MPI_INT, rank ^ 1, 1, WORLD);
}

static void one_missing(void) {
  if (rank == size / 2) receive(0, 7);
  MPI_Allreduce(word, word + 1, 1, MPI_INT, MPI_SUM, WORLD);
}

/* Rank 0 waits for rank 1, which waits for it, and for rank 2, which computes. */
static void wait_for_two(int any) {
  MPI_Request requests[2];
  int index;
  if (rank == 0) {
    for (int i = 0; i < 2; i++) MPI_Irecv(word + i, 1, MPI_INT, i + 1, 3, WORLD, &requests[i]);
    if (any) MPI_Waitany(2, requests, &index, IGNORE), send_to(1, 4);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  if (rank == 1) receive(0, 4), send_to(0, 3);
  if (rank == 2) sleep(any ? 4 : 600), send_to(0, 3);
}
static void wait_all(void) { wait_for_two(0); }
static void slow_wait_any(void) { wait_for_two(1); }

/* Ranks 0 and 2 wait for each other, but rank 2 serves the collective from behind its wait. */
static void slow_background(void) {
  MPI_Request request;
  if (rank == 3) sleep(4);
  MPI_Iallreduce(word + 1, word + 2, 1, MPI_INT, MPI_SUM, WORLD, &request);
  if (rank == 2) receive(0, 5);
  MPI_Wait(&request, IGNORE);
  if (rank == 0) send_to(2, 5);
}

static void far_pair(void) {
  const int first = size * 7 / 9;
  if (rank == first || rank == first + 1) receive(2 * first + 1 - rank, 2);
  sleep(600);
}

static void finished_sender(void) {
  if (rank == 1) receive(0, 8);
  if (rank > 1) sleep(600);
}

static void wrong_communicator(void) {
  MPI_Comm other;
  MPI_Comm_dup(WORLD, &other);
  MPI_Comm_set_name(other, "halo\n\1");
  if (rank == 0) MPI_Send(word, 1, MPI_INT, 1, 6, other);
  if (rank == 1) receive(0, 6);
}

static MPI_Win window(void) {
  MPI_Win win;
  int* base;
  MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &base, &win);
  return win;
}

static void locks(void) {
  MPI_Win win = window();
  if (rank < 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
  MPI_Barrier(WORLD);
  if (rank < 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank ^ 1, 0, win);
}

static void epochs(void) {
  MPI_Win win = window();
  MPI_Group all, other;
  const int partner = rank ^ 1;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_incl(all, 1, &partner, &other);
  MPI_Win_start(other, 0, win);
}

static void file(void) {
  MPI_File handle;
  MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &handle);
  if (rank != 1) MPI_File_write_at_all(handle, 4 * rank, word, 1, MPI_INT, IGNORE);
}

/* Enough calls for the collectives to move to shared memory. */
static void warm_up(void) {
  for (int i = 0; i < 40; i++) MPI_Barrier(WORLD);
}

static void late_ops(void) {
  warm_up();
  MPI_Allreduce(word, word + 1, 1, MPI_INT, rank == size / 2 ? MPI_MAX : MPI_SUM, WORLD);
}

static void late_skip(void) { warm_up(), one_missing(); }
static void tardy_ops(void) {
  if (rank < 2) usleep(900000);
  MPI_Allreduce(word, word + 1, 1, MPI_INT, rank == 3 ? MPI_MAX : MPI_SUM, WORLD);
}

static void sizes(void) { MPI_Allreduce(word, word + 8, rank == 3 ? 2 : 1, MPI_INT, MPI_SUM, WORLD); }
static void last_root(void) { MPI_Bcast(word, 1, MPI_INT, rank == 1, WORLD); }

/* The rest go on once PATH exists. */
static void held_up(void) {
  printf("%d %d\n", rank, getpid());
  fflush(stdout);
  if (rank == 2) await_file();
  MPI_Barrier(WORLD);
}

static void test_loop(void) {
  MPI_Request request;
  MPI_Irecv(word, 1, MPI_INT, rank ^ 1, 11, WORLD, &request);
  for (int done = 0; access(path, F_OK) != 0; usleep(200)) MPI_Test(&request, &done, IGNORE);
  send_to(rank ^ 1, 11);
  MPI_Wait(&request, IGNORE);
}

static void* send_when_told(void* unused) {
  await_file();
  MPI_Send(word + 1, 1, MPI_INT, (rank + size - 1) % size, 42, WORLD);
  return unused;
}

static void threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, send_when_told, NULL);
  ring();
  pthread_join(thread, NULL);
}

static void unused_threads(void) { ring(); }

static void add_slowly(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  if (rank == 0) sleep(3);
  for (int i = 0; i < *count; i++) ((int*)inout)[i] += ((int*)in)[i];
}

/* Rank 0 waits for rank 1, which waits for the operation that rank 0's progress thread is in. */
static void slow_operation_in_threads(void) {
  MPI_Op op;
  MPI_Comm pair;
  MPI_Request request;
  MPI_Op_create(add_slowly, 1, &op);
  MPI_Comm_split(WORLD, rank / 2, 0, &pair);
  if (rank == 1) usleep(50000);
  MPI_Iallreduce(MPI_IN_PLACE, word + 1, 1 << 17, MPI_INT, op, pair, &request);
  if (rank == 0) usleep(300000), receive(1, 0);
  MPI_Wait(&request, IGNORE);
  if (rank == 1) send_to(0, 0);
}

static void uneven(void) {
  for (int i = 0; i < 10; i++) {
    if (rank == 1) usleep(100000), MPI_Send(word, 2048, MPI_INT, 0, 1, WORLD);
    if (rank == 0) MPI_Recv(word, 2048, MPI_INT, 1, 1, WORLD, IGNORE);
  }
}

int main(int argc, char** argv) {
#define CASE(f) \
  { #f, f }
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(ring),
               CASE(wildcards),
               CASE(big_sends),
               CASE(flood),
               CASE(one_missing),
               CASE(wait_all),
               CASE(slow_wait_any),
               CASE(slow_background),
               CASE(slow_operation_in_threads),
               CASE(finished_sender),
               CASE(wrong_communicator),
               CASE(locks),
               CASE(epochs),
               CASE(file),
               CASE(late_ops),
               CASE(late_skip),
               CASE(sizes),
               CASE(tardy_ops),
               CASE(far_pair),
               CASE(last_root),
               CASE(held_up),
               CASE(test_loop),
               CASE(threads),
               CASE(unused_threads),
               CASE(uneven)};
  size_t i = 0, count = sizeof cases / sizeof *cases;
  while (argc > 1 && i < count && strcmp(cases[i].name, argv[1]) != 0) i++;
  if (argc < 2 || i == count) return fputs("usage: stuck CASE [PATH]\n", stderr), 2;
  path = argv[2];

  int given;
  MPI_Init_thread(&argc, &argv, strstr(argv[1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &given);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  cases[i].run();
  return MPI_Finalize();
}
