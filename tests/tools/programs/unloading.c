/* Loads the MPI library that the argument names, uses it, unloads it, and carries on. It is not linked to
 * MPI. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define CALL(name) ((__typeof__(&name))dlsym(library, #name))

int main(int argc, char** argv) {
  void* library = dlopen(argv[argc - 1], RTLD_NOW);
  int one = 1, sum = 0;
  MPI_Session session;
  CALL(MPI_Init)(NULL, NULL);
  CALL(MPI_Session_init)(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session); /* leaves an exit handler */
  CALL(MPI_Session_finalize)(&session);
  CALL(MPI_Allreduce)(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CALL(MPI_Finalize)();
  if (dlclose(library) != 0) return 1;
  usleep(2500000); /* every thread of the library wakes in this time */
  printf("%d\n", sum);
  return 0;
}
