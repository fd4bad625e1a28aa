#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { length = 40000 };
static int rank, size, values[length];

static void sum(MPI_Comm comm, int count) {
  for (int i = 0; i < count; i++) values[i] = rank + i;
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
  for (int i = 0; i < count; i++) assert(values[i] == size * i + size * (size - 1) / 2);
}

static void rounds(void) {
  for (int round = 0; round < 40; round++) {
    sum(MPI_COMM_WORLD, round % 8 == 0 ? length : 1 + round);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < round % 12; i++) {
      values[0] = rank;
      MPI_Bcast(values, 1, MPI_INT, (round + i) % size, MPI_COMM_WORLD);
      assert(values[0] == (round + i) % size);
    }
  }
}

static long bytes_in_memfds(void) {
  long total = 0;
  DIR* folder = opendir("/proc/self/fd");
  for (struct dirent* entry; (entry = readdir(folder));) {
    char target[64] = "";
    struct stat file;
    if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 && strstr(target, "memfd:") &&
        fstatat(dirfd(folder), entry->d_name, &file, 0) == 0)
      total += file.st_blocks * 512;
  }
  closedir(folder);
  return total;
}

static void short_lives(void) {
  for (int life = 0; life < 100; life++) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 20; i++) sum(comm, i < 17 ? 1 : length);
    MPI_Comm_free(&comm);
  }
  const long left = bytes_in_memfds();
  assert(left > 0 && left < 16 << 20);
}

static void unexpected_block(void) {
  const int sent[] = {0, rank == 0}, none[] = {0, 0};
  for (int i = 0; i < 20; i++) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Alltoallv(values, sent, none, MPI_INT, values + 1, none, none, MPI_INT, MPI_COMM_WORLD);
}

static void larger_receive(void) {
  for (int call = 0; call < 40; call++) {
    memset(values, 0, 8 * sizeof(int));
    values[0] = rank == 0;
    MPI_Bcast(values, rank == 0 ? 1 : length, MPI_INT, 0, MPI_COMM_WORLD);
    assert(values[0] == 1 && values[1] == 0);
  }
}

// Two calls on which the ranks disagree, and then correct ones.
static void mismatch_then_rounds(void) {
  for (int i = 0; i < 20; i++) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Reduce(rank == 0 ? MPI_IN_PLACE : values, values, rank == 0 ? 12000 : 100, MPI_INT, MPI_SUM, 0,
             MPI_COMM_WORLD);
  MPI_Bcast(values, 1, MPI_INT, rank, MPI_COMM_WORLD);
  rounds();
}

// The last rank leaves itself too little address space for a segment.
static void no_space_to_map(void) {
  long pages = 0;
  rounds();
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int i = 0; i < 8; i++) sum(comm, 1);
  FILE* statm = fopen("/proc/self/statm", "r");
  assert(fscanf(statm, "%ld", &pages) == 1);
  struct rlimit before, low;
  getrlimit(RLIMIT_AS, &before);
  low = (struct rlimit){pages * getpagesize() + (1 << 20), before.rlim_max};
  if (rank == size - 1) setrlimit(RLIMIT_AS, &low);
  for (int i = 0; i < 40; i++) sum(comm, 1 + i);
  setrlimit(RLIMIT_AS, &before);
  MPI_Comm_free(&comm);
  rounds();
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (!strcmp(argv[1], "rounds")) rounds();
  if (!strcmp(argv[1], "larger_receive")) larger_receive();
  if (!strcmp(argv[1], "mismatch_then_rounds")) mismatch_then_rounds();
  if (!strcmp(argv[1], "no_space_to_map")) no_space_to_map();
  if (!strcmp(argv[1], "short_lives")) short_lives();
  if (!strcmp(argv[1], "unexpected_block")) unexpected_block();
  if (!strcmp(argv[1], "mixed_operations"))
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, rank == 2 ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
