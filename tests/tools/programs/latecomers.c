/* Ranks that come late to a call that waits, or never.
 *
 *   latecomers PATH    rank 1 makes PATH before MPI_Init, and the others look for it afterwards
 *   latecomers         rank 1 leaves out an MPI_Comm_dup */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const int is_late = atoi(getenv("PMI_RANK")) == 1;
  if (is_late && argc > 1) usleep(100000), mkdir(argv[1], 0700);
  MPI_Comm copy;
  MPI_Init(&argc, &argv);
  if (argc > 1)
    puts(access(argv[1], F_OK) == 0 ? "found" : "missing");
  else if (!is_late)
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  return MPI_Finalize();
}
