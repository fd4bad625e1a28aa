/* Ways for rank 1 to crash while the others wait for it.
 *
 *   crashes CASE */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int depth = -1;

static int descend(const volatile char* above) {
  volatile char frame[1024] = {*above};
  return --depth == 0 ? 0 : descend(frame) + frame[1];
}

__attribute__((no_sanitize("undefined"))) static void store(void) { *(volatile int*)(long)(7 - depth) = 1; }
static void (*volatile callback)(void);

static void own_handler(int signal) {
  if (signal == SIGFPE) depth = 1;
}

int main(int argc, char** argv) {
  const char* how = argv[1];
  int rank;
  if (strcmp(how, "handled") == 0) signal(SIGFPE, own_handler);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(how, "all") == 0) raise(SIGBUS);
  if (rank == 1) {
    if (strcmp(how, "abort") == 0) abort();
    if (strcmp(how, "store") == 0) store();
    if (strcmp(how, "call") == 0) callback();
    if (strcmp(how, "buffer") == 0) MPI_Send(&rank + (1L << 40), 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (strcmp(how, "overflow") == 0) descend(how);
    if (strcmp(how, "handled") == 0 && (raise(SIGFPE) != 0 || depth != 1)) return 1;
    if (strcmp(how, "child") == 0) {
      if (fork() == 0) abort();
      int status;
      if (wait(&status) < 0 || WTERMSIG(status) != SIGABRT) return 1;
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
