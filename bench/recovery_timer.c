// recovery_timer FILE VICTIM: prints the microseconds from a rank's death until all the others have finished
// an allreduce on a shrunk communicator. The victim leaves the time of its death in FILE.
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Open MPI's needs mpi.h first.
#include <mpi-ext.h>

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  double* died_at = mmap(NULL, sizeof *died_at, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
  int rank = 0, size = 0, members = 1, one = 1;
  MPI_Comm comm, shrunk;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  for (int calls = 0; MPI_Allreduce(&one, &members, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS; ++calls) {
    if (calls < 200 || rank != atoi(argv[2])) continue;
    *died_at = microseconds();
    raise(SIGKILL);
  }
  MPIX_Comm_revoke(comm);
  MPIX_Comm_shrink(comm, &shrunk);
  MPI_Allreduce(&one, &members, 1, MPI_INT, MPI_SUM, shrunk);
  double taken = microseconds() - *died_at;
  MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_DOUBLE, MPI_MAX, shrunk);
  MPI_Comm_rank(shrunk, &rank);
  if (rank == 0 && members == size - 1) printf("recovered after %.1f\n", taken);
  fflush(stdout);
  return MPI_Finalize();
}
