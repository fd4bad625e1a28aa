/* Jobs that press on a limit of the library or the machine. Each checks itself. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? 0 : (fprintf(stderr, "failed: %s\n", #holds), MPI_Abort(MPI_COMM_WORLD, 3)))

static int rank, size;

static long peak_mib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

/* The others wait in a receive, a full ring and a barrier while rank 0 sleeps. */
static void idle(void) {
  char data[4096] = {0};
  const clock_t before = clock();
  if (rank == 0) sleep(2);
  if (rank == 0) MPI_Send(data, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(data, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < 200 && size > 2; i++) {
    if (rank == 2) MPI_Send(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(data, sizeof data, MPI_CHAR, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  REQUIRE((double)(clock() - before) / CLOCKS_PER_SEC < 2 * 0.02);
}

/* Each sender has 400 MiB to send, while rank 0 polls for something else. */
static void flood(void) {
  enum { MESSAGES = 100000, COUNT = 1024 };
  int data[COUNT] = {0};
  int found = 0;
  const long before = peak_mib();
  for (const double start = MPI_Wtime(); rank == 0 && MPI_Wtime() < start + 0.5;)
    MPI_Iprobe(MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  for (int i = 0; i < MESSAGES; i++) {
    data[0] = i;
    if (rank > 0) MPI_Send(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int from = 1; rank == 0 && from < size; from++) {
      MPI_Recv(data, COUNT, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      REQUIRE(data[0] == i);
    }
  }
  REQUIRE(peak_mib() - before < 48);
}

static void forbid_attach(void) {
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void exchange_with_all(int bytes, int round) {
  char* out = malloc(bytes);
  char* in = malloc(bytes);
  memset(out, rank + round, bytes);
  for (int step = 1; step < size; step++) {
    const int from = (rank + size - step) % size;
    MPI_Sendrecv(out, bytes, MPI_CHAR, (rank + step) % size, 0, in, bytes, MPI_CHAR, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    REQUIRE(in[0] == (char)(from + round) && memcmp(in, in + 1, bytes - 1) == 0);
  }
  free(out);
  free(in);
}

/* One rank after another loses cross-memory attach. */
static void attach_lost(void) {
  for (int round = 0; round < size + 2; round++) {
    if (round == rank + 1) forbid_attach();
    exchange_with_all(1 << 20, round);
  }
}

/* With more ranks than private rings, some pairs move to a ring and the rest stay in the inbox. */
static void all_pairs(void) {
  for (int round = 0; round < 24; round++) exchange_with_all(1 + round * round * 8, round);
}

static void many_objects(void) {
  enum { COMMS = 70000, REQUESTS = 300000 };
  MPI_Comm* comms = malloc(COMMS * sizeof *comms);
  MPI_Request* requests = malloc(REQUESTS * sizeof *requests);
  int* values = malloc(REQUESTS * sizeof *values);
  for (int i = 0; i < COMMS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  for (int i = 0; i < REQUESTS; i++)
    MPI_Irecv(&values[i], 1, MPI_INT, rank ^ 1, i, comms[i % COMMS], &requests[i]);
  for (int i = REQUESTS - 1; i >= 0; i--) MPI_Send(&i, 1, MPI_INT, rank ^ 1, i, comms[i % COMMS]);
  MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < REQUESTS; i++) REQUIRE(values[i] == i);
  for (int i = 0; i < COMMS; i++) MPI_Comm_free(&comms[i]);
  free(comms);
  free(requests);
  free(values);
}

static void past_two_gib(void) {
  const MPI_Count bytes = (MPI_Count)1 << 31 | 4097;
  MPI_Count received = 0;
  MPI_Status status;
  unsigned char* data = calloc(bytes, 1);
  if (rank == 0) {
    data[0] = data[bytes - 1] = 1;
    MPI_Send_c(data, bytes, MPI_UNSIGNED_CHAR, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv_c(data, bytes, MPI_UNSIGNED_CHAR, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count_c(&status, MPI_UNSIGNED_CHAR, &received);
    REQUIRE(received == bytes && data[bytes - 1] == 1);
  }
  MPI_Allreduce_c(MPI_IN_PLACE, data, bytes, MPI_UNSIGNED_CHAR, MPI_SUM, MPI_COMM_WORLD);
  REQUIRE(data[0] == 2 && data[bytes - 2] == 0 && data[bytes - 1] == 2);
  data[bytes - 1] = (unsigned char)(7 + rank);
  MPI_Bcast_c(data, bytes, MPI_UNSIGNED_CHAR, 1, MPI_COMM_WORLD);
  REQUIRE(data[bytes - 1] == 8);
  free(data);
}

/* Rank 0 has a second to copy its pending send ahead, and is then stopped until rank 1 has received it. */
static void sender_stopped(void) {
  static char data[700000];
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Request request;
    memset(data, 7, sizeof data);
    usleep(300000);
    MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    sleep(2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    usleep(1300000);
    kill(pid, SIGSTOP);
    MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    kill(pid, SIGCONT);
    REQUIRE(data[0] == 7 && data[sizeof data - 1] == 7);
  }
}

int main(int argc, char** argv) {
#define CASE(name) \
  { #name, name }
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(idle),         CASE(flood),        CASE(attach_lost),   CASE(all_pairs),
               CASE(many_objects), CASE(past_two_gib), CASE(sender_stopped)};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(cases[i].name, argv[1]) != 0) continue;
    cases[i].run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ok");
  }
  return MPI_Finalize();
}
