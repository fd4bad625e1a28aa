/* An OpenMP program. Prints "RANK THREADS CPU": how many threads it has, and the first CPU of the first. */
#define _GNU_SOURCE
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank, provided, cpu = 0;
  cpu_set_t cpus;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sched_getaffinity(0, sizeof cpus, &cpus);
  while (!CPU_ISSET(cpu, &cpus)) cpu++;
  printf("%d %d %d\n", rank, omp_get_max_threads(), cpu);
  return MPI_Finalize();
}
