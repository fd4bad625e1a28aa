/* The memory of MPI_Alloc_mem, of windows and of shared collective segments, across fork and under limits. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? 0 : (fprintf(stderr, "failed: %s\n", #holds), MPI_Abort(MPI_COMM_WORLD, 3)))

enum { KIB = 1 << 10, MIB = 1 << 20 };

static int rank, size;

static int count_mappings(void) {
  char line[1024];
  int count = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) count++;
  fclose(maps);
  return count;
}

static unsigned long mapped_node_memory(void) {
  char line[1024];
  unsigned long bytes = 0, start, end;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    if (strstr(line, "memfd:weft") && sscanf(line, "%lx-%lx", &start, &end) == 2) bytes += end - start;
  fclose(maps);
  return bytes;
}

/* Neither process sees what the other stores after the fork. */
static void require_private(volatile char* data) {
  int status = 0, gate[2];
  char nothing;
  REQUIRE(pipe(gate) == 0);
  data[0] = data[1] = 1;
  const pid_t child = fork();
  if (child == 0) {
    close(gate[1]);
    data[1] = 9;
    _exit(read(gate[0], &nothing, 1) != 0 || data[0] != 1);
  }
  data[0] = 2;
  close(gate[0]);
  close(gate[1]);
  REQUIRE(waitpid(child, &status, 0) == child && status == 0 && data[1] == 1);
}

static void alloc_mem_fork(void) {
  for (MPI_Aint bytes = 2; bytes <= 64 * MIB; bytes *= 32) {
    char* data;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &data);
    require_private(data);
    MPI_Free_mem(data);
  }
}

static void alloc_mem_many(void) {
  enum { BLOCKS = 2000 };
  static char* blocks[BLOCKS];
  const int before = count_mappings();
  for (int i = 0; i < BLOCKS; i++) MPI_Alloc_mem(64 * KIB, MPI_INFO_NULL, &blocks[i]);
  REQUIRE(count_mappings() < before + 20);
  for (int i = 0; i < BLOCKS; i++) MPI_Free_mem(blocks[i]);
}

/* Under `ulimit -v`: freed memory must not stay mapped in the ranks that read it. */
static void alloc_mem_loop(void) {
  static char in[512 * KIB];
  for (int step = 0; step < 40; step++) {
    char* out;
    MPI_Alloc_mem(100 * MIB, MPI_INFO_NULL, &out);
    memset(out, step, sizeof in);
    MPI_Sendrecv(out, sizeof in, MPI_BYTE, !rank, 0, in, sizeof in, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    REQUIRE(in[sizeof in - 1] == step);
    MPI_Free_mem(out);
  }
}

static void window_fork(void) {
  char* data;
  MPI_Win window;
  MPI_Win_allocate(MIB, 1, MPI_INFO_NULL, MPI_COMM_SELF, &data, &window);
  require_private(data);
  MPI_Win_free(&window);
}

/* Under `ulimit -f` of 128 MiB: windows of many sizes and lifetimes, and at last one that needs nearly all.
 */
static void window_reuse(void) {
  enum { LIVE = 4, STRIDE = 256 * KIB };
  struct {
    MPI_Win window;
    char* data;
    MPI_Aint bytes;
  } live[LIVE] = {0};
  MPI_Comm reversed; /* so that two ranks allocate */
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
  srand(1);
  for (int step = 0; step < 150 + LIVE; step++) {
    const int i = step < 150 ? rand() % LIVE : step - 150;
    for (MPI_Aint at = 0; at < live[i].bytes; at += STRIDE) REQUIRE(live[i].data[at] == i + 1);
    if (live[i].bytes > 0) MPI_Win_free(&live[i].window);
    if (step >= 150) continue;
    live[i].bytes = 1 + rand() % (rand() % 4 ? 3 * MIB : 9 * KIB);
    MPI_Win_allocate(live[i].bytes, 1, MPI_INFO_NULL, step % 2 ? reversed : MPI_COMM_WORLD, &live[i].data,
                     &live[i].window);
    for (MPI_Aint at = 0; at < live[i].bytes; at += STRIDE) {
      REQUIRE(live[i].data[at] == 0);
      live[i].data[at] = (char)(i + 1);
    }
  }
  MPI_Comm_free(&reversed);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_allocate(20 * MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &live[0].data, &live[0].window);
  MPI_Win_free(&live[0].window);
}

/* Under `ulimit -f` of 64 MiB: the last of many communicators still gets a segment. */
static void segment_reuse(void) {
  const unsigned long before = mapped_node_memory();
  for (int step = 0; step < 40; step++) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int call = 0; call < 20; call++) {
      int sum = 0;
      MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, comm);
      REQUIRE(sum == step * size);
    }
    REQUIRE(mapped_node_memory() > before);
    MPI_Comm_free(&comm);
  }
}

static int class_of_window(MPI_Aint bytes) {
  char* data;
  MPI_Win window;
  int error_class = 0;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Error_class(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &data, &window), &error_class);
  if (error_class == MPI_SUCCESS) MPI_Win_free(&window);
  return error_class;
}

/* Under `ulimit -f` of 128 MiB. */
static void window_refused(void) {
  REQUIRE(class_of_window(100 * MIB) == MPI_ERR_NO_MEM);
  REQUIRE(class_of_window(20 * MIB) == MPI_SUCCESS);
}

/* One rank cannot map the window, and all must be told. */
static void window_unmappable(void) {
  const struct rlimit limit = {1024L * MIB, 1024L * MIB};
  if (rank == 1) setrlimit(RLIMIT_AS, &limit);
  REQUIRE(class_of_window(1024L * MIB) == MPI_ERR_NO_MEM);
  REQUIRE(class_of_window(MIB) == MPI_SUCCESS);
}

int main(int argc, char** argv) {
#define CASE(name) \
  { #name, name }
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(alloc_mem_fork), CASE(alloc_mem_many), CASE(alloc_mem_loop), CASE(window_fork),
               CASE(window_reuse),   CASE(segment_reuse),  CASE(window_refused), CASE(window_unmappable)};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(cases[i].name, argv[1]) != 0) continue;
    cases[i].run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ok");
  }
  return MPI_Finalize();
}
