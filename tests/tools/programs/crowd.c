/* What large jobs do. Each case checks its results, and rank 0 prints "ok" last.
 *
 *   crowd basics | split | communicators | inter_allgather | sparse | windows | file NAME | deadlock | shrink
 *   crowd alltoall BYTES | alltoallv BYTES */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define REQUIRE(condition) ((condition) ? (void)0 : wrong(__LINE__))

static int rank, size, next, previous;

static void wrong(int line) {
  fprintf(stderr, "crowd.c:%d: wrong on rank %d\n", line, rank);
  MPI_Abort(WORLD, 3);
}

/* It has this rank at `place` among `members`, and carries a collective. */
static void use_and_free(MPI_Comm comm, int place, int members) {
  int own, count;
  MPI_Comm_rank(comm, &own);
  MPI_Comm_size(comm, &count);
  long sum = own;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, comm);
  REQUIRE(own == place && count == members && sum == (long)members * (members - 1) / 2);
  MPI_Comm_free(&comm);
}

static void basics(void) {
  MPI_Comm copy;
  int word = rank == 0 ? 42 : 0;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Barrier(copy);
  MPI_Bcast(&word, 1, MPI_INT, 0, copy);
  REQUIRE(word == 42);
  use_and_free(copy, rank, size);
}

static int ranks_that_leave(int remainder, int divisor) { return (size - remainder + divisor - 1) / divisor; }

static void split(void) {
  MPI_Comm part;
  const int left = size - rank / 100 * 100;
  MPI_Comm_split(WORLD, rank / 100, 0, &part);
  use_and_free(part, rank % 100, left < 100 ? left : 100);
  MPI_Comm_split(WORLD, rank % 100, 0, &part);
  use_and_free(part, rank / 100, ranks_that_leave(rank % 100, 100));
  MPI_Comm_split(WORLD, rank % 2, -rank, &part);
  use_and_free(part, (size - 1 - rank) / 2, ranks_that_leave(rank % 2, 2));
}

static void intercommunicator(int with_allgather) {
  MPI_Comm half, both, merged;
  const int is_upper = rank >= size / 2;
  MPI_Comm_split(WORLD, is_upper, 0, &half);
  MPI_Intercomm_create(half, 0, WORLD, is_upper ? 0 : size / 2, 0, &both);
  int remote, *all = malloc(size * sizeof *all);
  MPI_Comm_remote_size(both, &remote);
  if (with_allgather) MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, both);
  for (int i = 0; with_allgather && i < remote; i++) REQUIRE(all[i] == (is_upper ? i : size / 2 + i));
  free(all);
  MPI_Intercomm_merge(both, is_upper, &merged);
  use_and_free(merged, rank, size);
  MPI_Comm_free(&both);
  MPI_Comm_free(&half);
}

static void communicators(void) {
  MPI_Comm made;
  MPI_Group all, alike;
  int range[1][3] = {{rank % 3, size - 1, 3}}, sides[2] = {0}, wraps[2] = {1, 1}, one = 1, place, members;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_range_incl(all, 1, range, &alike);
  MPI_Comm_create(WORLD, alike, &made);
  use_and_free(made, rank / 3, ranks_that_leave(rank % 3, 3));
  MPI_Comm_create_group(WORLD, alike, 0, &made);
  use_and_free(made, rank / 3, ranks_that_leave(rank % 3, 3));
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
  MPI_Comm_rank(made, &place);
  MPI_Comm_size(made, &members);
  use_and_free(made, place, members);
  MPI_Dims_create(size, 2, sides);
  MPI_Cart_create(WORLD, 2, sides, wraps, 0, &made);
  MPI_Comm column;
  MPI_Cart_sub(made, (int[]){1, 0}, &column);
  use_and_free(column, rank / sides[1], sides[0]);
  use_and_free(made, rank, size);
  MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &made);
  use_and_free(made, rank, size);
  intercommunicator(0);
}

/* Only rank 1 has a block for the root, and gets it back. */
static void sparse(void) {
  int *counts = calloc(size, sizeof *counts), *places = calloc(size, sizeof *places), own = rank, at_root = 0;
  counts[1] = 1;
  MPI_Gatherv(&own, counts[rank], MPI_INT, &at_root, counts, places, MPI_INT, 0, WORLD);
  at_root += 10;
  MPI_Scatterv(&at_root, counts, places, MPI_INT, &own, counts[rank], MPI_INT, 0, WORLD);
  REQUIRE(own == (rank == 1 ? 11 : rank));
  free(counts);
  free(places);
}

/* In place, which halves the memory. The blocks of the v form have about that many bytes. */
static void all_to_all(int is_v, int bytes) {
  const int words = bytes / sizeof(int), room = words + 1;
  int *counts = malloc(size * sizeof *counts), *places = malloc(size * sizeof *places);
  int* data = malloc((size_t)size * room * sizeof *data);
  for (int r = 0; r < size; r++) {
    counts[r] = is_v ? room - (rank + r) % 8 : words;
    places[r] = r * (is_v ? room : words);
    for (int i = 0; i < counts[r]; i++) data[places[r] + i] = rank * size + r + i;
  }
  if (is_v) MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_INT, data, counts, places, MPI_INT, WORLD);
  if (!is_v) MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, data, words, MPI_INT, WORLD);
  for (int r = 0; r < size; r++)
    for (int i = 0; i < counts[r]; i++) REQUIRE(data[places[r] + i] == r * size + rank + i);
  free(data), free(counts), free(places);
}

static void pass_on(MPI_Win win, const int* memory) {
  MPI_Win_fence(0, win);
  MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  REQUIRE(*memory == previous);
  int got = -1;
  MPI_Win_lock_all(0, win);
  MPI_Get(&got, 1, MPI_INT, next, 0, 1, MPI_INT, win);
  MPI_Win_unlock_all(win);
  REQUIRE(got == rank);
  MPI_Win_free(&win);
}

static void windows(void) {
  MPI_Win win;
  static int own;
  int* memory;
  MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, WORLD, &win);
  pass_on(win, &own);
  MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, WORLD, &memory, &win);
  pass_on(win, memory);
}

/* The ranks' rows of 1 KiB lie side by side, and each reads back the next one's. */
static void file(const char* name) {
  enum { ROW = 256 };
  MPI_File handle;
  int row[ROW];
  for (int i = 0; i < ROW; i++) row[i] = rank * ROW + i;
  REQUIRE(!MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                         MPI_INFO_NULL, &handle));
  REQUIRE(
      !MPI_File_write_at_all(handle, rank * (MPI_Offset)sizeof row, row, ROW, MPI_INT, MPI_STATUS_IGNORE));
  REQUIRE(!MPI_File_read_at_all(handle, next * (MPI_Offset)sizeof row, row, ROW, MPI_INT, MPI_STATUS_IGNORE));
  for (int i = 0; i < ROW; i++) REQUIRE(row[i] == next * ROW + i);
  MPI_File_close(&handle);
}

static void deadlock(void) {
  int word;
  MPI_Recv(&word, 1, MPI_INT, next, 42, WORLD, MPI_STATUS_IGNORE);
}

/* Under --with-ft ulfm. Prints the microseconds from a death until the last rank has the shrunk communicator.
 */
static void shrink(void) {
  MPI_Comm shrunk;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Barrier(WORLD);
  double taken = -MPI_Wtime();
  if (rank == 1) raise(SIGKILL);
  REQUIRE(MPI_Barrier(WORLD) != MPI_SUCCESS);
  MPIX_Comm_revoke(WORLD);
  MPIX_Comm_shrink(WORLD, &shrunk);
  taken += MPI_Wtime();
  MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_DOUBLE, MPI_MAX, shrunk);
  use_and_free(shrunk, rank - (rank > 1), size - 1);
  if (rank == 0) printf("%.0f\n", taken * 1e6);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size, previous = (rank + size - 1) % size;
  const char* name = argc > 1 ? argv[1] : "";
  if (!strcmp(name, "basics"))
    basics();
  else if (!strcmp(name, "split"))
    split();
  else if (!strcmp(name, "communicators"))
    communicators();
  else if (!strcmp(name, "inter_allgather"))
    intercommunicator(1);
  else if (!strcmp(name, "sparse"))
    sparse();
  else if (!strncmp(name, "alltoall", 8) && argc > 2)
    all_to_all(name[8] == 'v', atoi(argv[2]));
  else if (!strcmp(name, "windows"))
    windows();
  else if (!strcmp(name, "file") && argc > 2)
    file(argv[2]);
  else if (!strcmp(name, "deadlock"))
    deadlock();
  else if (!strcmp(name, "shrink"))
    shrink();
  else
    MPI_Abort(WORLD, 2);
  MPI_Finalize();
  if (rank == 0) puts("ok");
  return 0;
}
