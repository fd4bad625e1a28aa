// exhausted RESOURCE N HOW HANDLER: uses each part of MPI, and checks the results, while its Nth request for
// memory or for a descriptor fails. HOW is "once", or "onward" to fail all later requests too. HANDLER is
// "fatal" or "return". With N = 0 nothing fails, and the program prints the number of requests.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { memory, descriptors, nothing };
static int scarce = nothing, fails_onward;
static long failing;
static atomic_long requests;
static pid_t own_pid;

// Runs before the constructors of the shared libraries.
static void read_arguments(int argc, char** argv) {
  if (argc != 5) _exit(2);
  failing = atol(argv[2]);
  fails_onward = strcmp(argv[3], "onward") == 0;
  own_pid = getpid();
  scarce = strcmp(argv[1], "memory") == 0 ? memory : descriptors;
}
__attribute__((section(".preinit_array"), used)) static void (*const at_start)(int, char**) = read_arguments;

static int fails(int resource) {
  if (resource != scarce || getpid() != own_pid) return 0;
  const long number = ++requests;
  if (failing == 0 || number < failing || (number > failing && !fails_onward)) return 0;
  errno = resource == memory ? ENOMEM : EMFILE;
  return 1;
}

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t size) { return fails(memory) ? NULL : __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return fails(memory) ? NULL : __libc_calloc(count, size); }
void* realloc(void* old, size_t size) { return fails(memory) ? NULL : __libc_realloc(old, size); }
void* aligned_alloc(size_t alignment, size_t size) {
  return fails(memory) ? NULL : __libc_memalign(alignment, size);
}
int posix_memalign(void** block, size_t alignment, size_t size) {
  return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

// All of these take at most six integers or pointers, and return -1 if they fail.
#define FAILABLE(name, resource)                                                \
  long failable_##name(long, long, long, long, long, long) __asm__(#name);      \
  long failable_##name(long a, long b, long c, long d, long e, long f) {        \
    long (*real)(long, long, long, long, long, long) = dlsym(RTLD_NEXT, #name); \
    return fails(resource) ? -1 : real(a, b, c, d, e, f);                       \
  }
FAILABLE(mmap, memory)
FAILABLE(open, descriptors)
FAILABLE(openat, descriptors)
FAILABLE(socket, descriptors)
FAILABLE(socketpair, descriptors)
FAILABLE(accept4, descriptors)
FAILABLE(pipe2, descriptors)
FAILABLE(eventfd, descriptors)
FAILABLE(memfd_create, descriptors)
FAILABLE(epoll_create1, descriptors)

static int rank, size;

static void print(const char* first, const char* second) {
  char line[MPI_MAX_ERROR_STRING + 100];
  if (write(1, line, snprintf(line, sizeof line, "%s %s\n", first, second)) < 0) _exit(2);
}

static void must(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length, error_class;
  if (MPI_Error_class(code, &error_class) || MPI_Error_string(code, text, &length))
    print("WRONG:", "the error cannot be described");
  else
    print("returned:", text);
  MPI_Abort(MPI_COMM_WORLD, 1);
  print("WRONG:", "MPI_Abort returned");
  _exit(1);
}

#define EXPECT(condition) ((condition) ? (void)0 : print("WRONG:", #condition))

enum { large = 100000 };
static int mine[large], theirs[large];

static void check_theirs(int count, int stride, int from) {
  int wrong = 0;
  for (int i = 0; i < count; ++i) wrong += theirs[i] != from * large + i * stride;
  EXPECT(wrong == 0);
  memset(theirs, -1, sizeof theirs);
}

static void messages(MPI_Comm comm, MPI_Datatype evens) {
  const int next = (rank + 1) % size, last = (rank + size - 1) % size;
  MPI_Request pending[2];
  for (int count = 1; count <= large; count *= 10) {
    must(MPI_Isend(mine, count, MPI_INT, next, 0, comm, &pending[0]));
    must(MPI_Probe(last, 0, comm, MPI_STATUS_IGNORE));
    must(MPI_Irecv(theirs, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &pending[1]));
    for (int i = 0; i < 2; ++i) must(MPI_Wait(&pending[i], MPI_STATUS_IGNORE));
    check_theirs(count, 1, last);
  }
  must(MPI_Sendrecv(mine, 1, evens, next, 1, theirs, large / 2, MPI_INT, last, 1, comm, MPI_STATUS_IGNORE));
  check_theirs(large / 2, 2, last);
}

static void add(void* in, void* inout, int* count, MPI_Datatype* type) {
  for (int i = 0; i < *count; ++i) ((int*)inout)[i] += ((int*)in)[i];
}

static void collectives(MPI_Comm comm) {
  const int sum = large * size * (size - 1) / 2;
  MPI_Op op;
  MPI_Request pending;
  must(MPI_Allreduce(mine, theirs, large, MPI_INT, MPI_SUM, comm));
  EXPECT(theirs[0] == sum && theirs[large - 1] == sum + size * (large - 1));
  must(MPI_Op_create(add, 0, &op));
  must(MPI_Iallreduce(mine + 1, theirs, 1000, MPI_INT, op, comm, &pending));
  must(MPI_Wait(&pending, MPI_STATUS_IGNORE));
  EXPECT(theirs[0] == sum + size && theirs[999] == sum + size * 1000);
  must(MPI_Op_free(&op));
  must(MPI_Alltoall(mine, 10, MPI_INT, theirs, 10, MPI_INT, comm));
  for (int from = 0; from < size; ++from) EXPECT(theirs[10 * from] == from * large + 10 * rank);
  must(MPI_Bcast(rank == 1 ? mine : theirs, large, MPI_INT, 1, comm));
  if (rank != 1) check_theirs(large, 1, 1);
}

static void windows(MPI_Comm comm, MPI_Datatype evens) {
  const int next = (rank + 1) % size, one = 1;
  int *counter, before;
  MPI_Errhandler handler;
  MPI_Win win;
  must(MPI_Comm_get_errhandler(comm, &handler));
  must(MPI_Win_create(mine, sizeof mine, sizeof(int), MPI_INFO_NULL, comm, &win));
  must(MPI_Win_set_errhandler(win, handler));
  must(MPI_Win_fence(0, win));
  must(MPI_Get(theirs, large / 2, MPI_INT, next, 0, 1, evens, win));
  must(MPI_Win_fence(0, win));
  check_theirs(large / 2, 2, next);
  must(MPI_Win_free(&win));

  must(MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &counter, &win));
  must(MPI_Win_set_errhandler(win, handler));
  *counter = 0;
  must(MPI_Barrier(comm));
  must(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
  must(MPI_Fetch_and_op(&one, &before, MPI_INT, 0, 0, MPI_SUM, win));
  must(MPI_Win_unlock(0, win));
  must(MPI_Barrier(comm));
  EXPECT(before >= 0 && before < size && *counter == (rank == 0 ? size : 0));
  must(MPI_Win_free(&win));
}

static void files(MPI_Comm comm) {
  MPI_Datatype share;
  MPI_File file;
  must(MPI_Type_vector(1000, 1, size, MPI_INT, &share));
  must(MPI_Type_commit(&share));
  must(MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                     &file));
  must(MPI_File_set_view(file, rank * sizeof(int), MPI_INT, share, "native", MPI_INFO_NULL));
  must(MPI_File_write_all(file, mine, 1000, MPI_INT, MPI_STATUS_IGNORE));
  must(MPI_File_read_at(file, 0, theirs, 1000, MPI_INT, MPI_STATUS_IGNORE));
  check_theirs(1000, 1, rank);
  must(MPI_File_close(&file));
  must(MPI_Type_free(&share));
}

int main(int argc, char** argv) {
  must(MPI_Init(&argc, &argv));
  if (strcmp(argv[4], "return") == 0) must(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  must(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
  must(MPI_Comm_size(MPI_COMM_WORLD, &size));
  for (int i = 0; i < large; ++i) mine[i] = rank * large + i;

  MPI_Comm split, comm;
  MPI_Datatype evens;
  int key, found, *value;
  must(MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &split));
  must(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL));
  must(MPI_Comm_set_attr(split, key, mine));
  must(MPI_Comm_dup(split, &comm));
  must(MPI_Comm_get_attr(comm, key, &value, &found));
  EXPECT(found && value == mine);
  must(MPI_Type_vector(large / 2, 1, 2, MPI_INT, &evens));
  must(MPI_Type_commit(&evens));

  messages(comm, evens);
  collectives(comm);
  windows(comm, evens);
  files(comm);

  must(MPI_Type_free(&evens));
  must(MPI_Comm_free(&comm));
  must(MPI_Comm_free(&split));
  must(MPI_Finalize());
  char count[24];
  snprintf(count, sizeof count, "%ld", (long)requests);
  print("done", count);
}
