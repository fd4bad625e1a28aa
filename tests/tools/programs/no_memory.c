/* Rank 0 communicates while malloc fails.
 *   no_memory dropped      a receive whose wait fails must not take a later message
 *   no_memory unexpected   messages arrive in order until one is lost, and that is reported */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

void* __libc_malloc(size_t size);

static _Thread_local int is_exhausted;

void* malloc(size_t size) { return is_exhausted ? NULL : __libc_malloc(size); }

static int class_of(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  return error_class;
}

/* The wait needs memory on its way to sleep. */
static int dropped(int rank) {
  int early = 0, late = 0;
  if (rank == 1) {
    MPI_Recv(&late, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD) == MPI_SUCCESS;
  }
  is_exhausted = 1;
  const int code = MPI_Recv(&early, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  is_exhausted = 0;
  MPI_Sendrecv(&rank, 1, MPI_INT, 1, 0, &late, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  return class_of(code) == MPI_ERR_NO_MEM && early == 0 && late == 1;
}

static int unexpected(int rank) {
  enum { MESSAGES = 100 };
  int words[500] = {0}, found = 0;
  if (rank == 1) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (; words[0] < MESSAGES; words[0]++) MPI_Send(words, words[0] == 50 ? 400 : 1, MPI_INT, 0, 0, WORLD);
    pause();
  }
  MPI_Request last;
  MPI_Irecv(NULL, 0, MPI_INT, 1, 1, WORLD, &last);
  MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
  is_exhausted = 1;
  while (MPI_Request_get_status(last, &found, MPI_STATUS_IGNORE) == MPI_SUCCESS && !found) continue;
  is_exhausted = 0;
  for (int i = 0; i < MESSAGES; i++) {
    const int code = MPI_Recv(words, 500, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS) return class_of(code) == MPI_ERR_NO_MEM;
    if (words[0] != i) break;
  }
  return 0;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 2, NULL, 0, MPI_INT, !rank, 2, WORLD, MPI_STATUS_IGNORE);
  const int is_dropped = strcmp(argv[1], "dropped") == 0;
  const int passed = is_dropped ? dropped(rank) : unexpected(rank);
  if (rank == 0) puts(passed ? "ok" : "wrong");
  fflush(stdout);
  return is_dropped ? MPI_Finalize() : MPI_Abort(WORLD, 7);
}
