/* A correct program that reads every byte it receives into fresh memory, for valgrind. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static void check_and_free(char* data, int size) {
  for (int i = 0; i < size; i++)
    if (data[i] != 3) MPI_Abort(WORLD, 2);
  free(data);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  for (int size = 1; size <= 1 << 20; size *= 32) {
    char *sent = memset(malloc(size), 3, size), *got = malloc(size), *sum = malloc(size),
         *copy = malloc(size);
    if (rank == 0) MPI_Send(sent, size, MPI_BYTE, 1, 0, WORLD), free(got);
    if (rank == 1) MPI_Recv(got, size, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), check_and_free(got, size);
    MPI_Allreduce(sent, sum, size, MPI_BYTE, MPI_BOR, WORLD);
    check_and_free(sum, size);
    MPI_Bcast(rank == 0 ? memcpy(copy, sent, size) : copy, size, MPI_BYTE, 0, WORLD);
    check_and_free(copy, size);
    free(sent);
  }
  return MPI_Finalize();
}
