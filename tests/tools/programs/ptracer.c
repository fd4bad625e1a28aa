/* Prints each process that a rank lets trace it. With -rdynamic, this prctl replaces the C library's. */
#include <linux/prctl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, long a, long b, long c, long d) {
  if (option == PR_SET_PTRACER) printf("ptracer %d\n", (int)a);
  return (int)syscall(SYS_prctl, option, a, b, c, d);
}

int main(void) {
  static char data[1 << 20]; /* long enough for cross-memory attach */
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Sendrecv_replace(data, sizeof data, MPI_CHAR, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
