/* Programs whose profiles are known. Sleeping stands for computing, since that also takes time in `weft sim`.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;
static char out[1 << 20], in[1 << 20];
static MPI_Comm world;

/* The two callers of halo() have frames of one size, so only their return addresses tell them apart. */
static void halo(int bytes) {
  MPI_Request requests[4];
  const int up = (rank + 1) % size, down = (rank + size - 1) % size;
  MPI_Irecv(in, sizeof in / 2, MPI_BYTE, down, 1, world, &requests[0]);
  MPI_Irecv(in + sizeof in / 2, sizeof in / 2, MPI_BYTE, up, 2, world, &requests[1]);
  MPI_Isend(out, bytes, MPI_BYTE, up, 1, world, &requests[2]);
  MPI_Isend(out, bytes / 2, MPI_BYTE, down, 2, world, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE); /* halo waits */
}
static void pressure(void) { halo(1000); }
static void velocity(void) { halo(100000); }

/* One rank is late for each reduction, and rank 0 once for a broadcast. */
static void solver(void) {
  for (int step = 0; step < 10; ++step) {
    double residual = 1;
    pressure();
    velocity();
    usleep(rank == size * 2 / 3 ? 40000 : 5000);
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, world); /* solver reduces */
  }
  if (rank == 0) usleep(100000);
  MPI_Bcast(in, 1, MPI_INT, 0, world); /* solver broadcasts */
}

/* Each rank waits for the one above it, and only the last computes. `how` says how they wait. */
static void chain(const char* how) {
  MPI_Request request;
  int is_done = 0;
  if (rank == size - 1) {
    usleep(300000);
  } else if (!strcmp(how, "test")) {
    MPI_Irecv(in, 4, MPI_BYTE, rank + 1, 0, world, &request);
    while (!is_done) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  } else if (!strcmp(how, "status")) {
    MPI_Irecv(in, 4, MPI_BYTE, rank + 1, 0, world, &request);
    while (!is_done) MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    if (!strcmp(how, "probe")) MPI_Probe(MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
    MPI_Recv(in, 4, MPI_BYTE, !strcmp(how, "named") ? rank + 1 : MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
  }
  if (rank > 0) MPI_Send(out, 4, MPI_BYTE, rank - 1, 0, world);
}

static void turns(void) {
  for (int step = 0; step < 2 * size; ++step) {
    usleep(step % size == rank ? 10000 : 1000);
    MPI_Barrier(world);
  }
}

/* Ranks 4 to 7 are late for the first half's barrier. The second half computes longer still, but in step. */
static void halves(void) {
  MPI_Comm half;
  MPI_Comm_split(world, 2 * rank / size, rank, &half);
  for (int step = 0; step < 4; ++step) {
    usleep(2 * rank >= size ? 100000 : rank / 4 == 1 ? 50000 : 0);
    MPI_Barrier(half);
  }
  MPI_Comm_free(&half);
}

static void ping_pong(int rounds) {
  for (int round = 0; round < 2 * rounds && rank < 2; ++round)
    if (round % 2 == rank)
      MPI_Send(out, 8, MPI_BYTE, 1 - rank, 7, world);
    else
      MPI_Recv(in, 8, MPI_BYTE, 1 - rank, 7, world, MPI_STATUS_IGNORE);
}

/* Each way to move data, on two ranks whose order is the reverse of the world's. */
static void kinds(const char* path) {
  MPI_Comm comm;
  MPI_Request requests[2];
  MPI_Message message;
  MPI_Win window;
  MPI_File file;
  const int other = rank, counts[2] = {30, 30}, places[2] = {0, 30};
  MPI_Comm_split(world, 0, -rank, &comm);
  MPI_Sendrecv(out, 10, MPI_BYTE, other, 0, in, 99, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
  MPI_Sendrecv_replace(in, 20, MPI_BYTE, other, 0, other, 0, comm, MPI_STATUS_IGNORE);
  MPI_Send(out, 999, MPI_BYTE, MPI_PROC_NULL, 0, comm);
  MPI_Recv(in, 999, MPI_BYTE, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE);
  MPI_Send_init(out, 40, MPI_BYTE, other, 0, comm, &requests[0]);
  MPI_Recv_init(in, 99, MPI_BYTE, other, 0, comm, &requests[1]);
  for (int i = 0; i < 5; ++i) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  for (int i = 0; i < 2; ++i) MPI_Request_free(&requests[i]);
  MPI_Issend(out, 50, MPI_BYTE, other, 0, comm, &requests[0]);
  MPI_Mprobe(other, 0, comm, &message, MPI_STATUS_IGNORE);
  MPI_Imrecv(in, 99, MPI_BYTE, &message, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Irecv(in, 99, MPI_BYTE, other, 5, comm, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
  MPI_Alltoall(out, 7, MPI_BYTE, in, 7, MPI_BYTE, comm);
  MPI_Alltoallv(out, counts, places, MPI_BYTE, in, counts, places, MPI_BYTE, comm);
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, in, counts, places, MPI_BYTE, comm);
  MPI_Win_create(in, 1000, 1, MPI_INFO_NULL, comm, &window);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(out, 300, MPI_BYTE, other, 0, 300, MPI_BYTE, window);
  if (rank == 1) MPI_Get(out, 500, MPI_BYTE, other, 0, 500, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * 600, out, 600, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  MPI_Comm_free(&comm);
}

static void* exchange_on_tag(void* tag) {
  int value = 0;
  for (int i = 0; i < 100; ++i)
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, *(int*)tag, 1 - rank, *(int*)tag, world,
                         MPI_STATUS_IGNORE);
  return NULL;
}

static void threads(void) {
  pthread_t second;
  int tags[2] = {1, 2};
  pthread_create(&second, NULL, exchange_on_tag, &tags[1]);
  exchange_on_tag(&tags[0]);
  pthread_join(second, NULL);
}

static void* query(void* unused) {
  for (int i = 0, is_main; i < 100000; ++i) MPI_Is_thread_main(&is_main);
  return unused;
}

static void queries(void) {
  pthread_t second;
  pthread_create(&second, NULL, query, NULL);
  query(NULL);
  pthread_join(second, NULL);
}

/* Rank 1 never comes to the second barrier. With "spin" it takes real time even in a simulation. */
static void hang(const char* how) {
  MPI_Barrier(world); /* all pass */
  if (rank == 1) {
    usleep(300000);
    puts("ready");
    fflush(stdout);
    for (volatile int spins = !strcmp(how, "spin");;)
      if (!spins) sleep(1);
  }
  MPI_Barrier(world); /* hangs */
}

/* With a profile, a receive has a listener, which must not keep the deadlock from being proven. */
static void deadlock(void) {
  MPI_Request request;
  if (rank == 2) sleep(1000);
  MPI_Irecv(in, 1, MPI_BYTE, 2, 0, world, &request);
  MPI_Recv(out, 1, MPI_BYTE, 1 - rank, 0, world, MPI_STATUS_IGNORE);
}

static void spawn(char* program) {
  MPI_Comm others;
  char* arguments[] = {"spawn", NULL};
  MPI_Comm_get_parent(&others);
  if (others == MPI_COMM_NULL)
    MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, world, &others, MPI_ERRCODES_IGNORE);
  if (rank == 0) MPI_Sendrecv_replace(in, 5, MPI_BYTE, 0, 0, 0, 0, others, MPI_STATUS_IGNORE);
  MPI_Comm_disconnect(&others);
}

static void oddly_named(void);

int main(int argc, char** argv) {
  const char *name = argv[1], *argument = argc > 2 ? argv[2] : "";
  int provided;
  MPI_Init_thread(&argc, &argv, strcmp(name, "threads") ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE,
                  &provided);
  world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  if (!strcmp(name, "solver")) solver();
  if (!strcmp(name, "chain")) chain(argument);
  if (!strcmp(name, "halves")) halves();
  if (!strcmp(name, "turns")) turns();
  if (!strcmp(name, "ping_pong")) ping_pong(atoi(argument));
  if (!strcmp(name, "kinds")) kinds(argument);
  if (!strcmp(name, "threads")) threads();
  if (!strcmp(name, "queries")) queries();
  if (!strcmp(name, "hang")) hang(argument);
  if (!strcmp(name, "deadlock")) deadlock();
  if (!strcmp(name, "spawn")) spawn(argv[0]);
  if (!strcmp(name, "odd")) oddly_named();
  return MPI_Finalize();
}

/* This comes last, since the file's name changes here. */
#line 1 "<!--<script><img src=x onerror=document.title=1>\"&amp;\\\033\377.c"
static void oddly_named(void) {
  if (rank == 0) usleep(20000);
  MPI_Barrier(world);
}
