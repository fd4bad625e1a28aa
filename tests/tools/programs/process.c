/* What a process may do around MPI: take signals, abort in a handler, fork, and start sessions after
 * MPI_Finalize. The first argument names the case. Each rank that gets to the end prints "ok". */
#define _GNU_SOURCE
#include <dirent.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), _exit(3)))

static char** words;
static int rank, size;

static int has(const char* word) {
  for (char** given = words + 1; *given; given++)
    if (strcmp(*given, word) == 0) return 1;
  return 0;
}

static void init(void) {
  int level;
  MPI_Init_thread(NULL, NULL, has("multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
}

/* Every pair of ranks exchanges `count` numbers. */
static void exchange(MPI_Comm comm, int count) {
  int *out = malloc(sizeof(int) * (size_t)count), *in = malloc(sizeof(int) * (size_t)count);
  for (int i = 0; i < count; i++) out[i] = i + rank;
  for (int shift = 1; shift < size; shift++) {
    const int from = (rank + size - shift) % size;
    MPI_Sendrecv(out, count, MPI_INT, (rank + shift) % size, 0, in, count, MPI_INT, from, 0, comm,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[i] == i + from);
  }
  free(out), free(in);
}

static int cell;
static MPI_Win window;

/* It starts the progress thread. */
static void open_window(void) { MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &window); }

static void add_to_cell_of(int target) {
  const int one = 1;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
  MPI_Accumulate(&one, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_unlock(target, window);
}

/* Signals */

static void ignore(int signal) { (void)signal; }

static void check_that_other_threads_block_signals(void) {
  DIR* threads = opendir("/proc/self/task");
  for (const struct dirent* entry; (entry = readdir(threads));) {
    char line[300];
    unsigned long long blocked = 0;
    if (atoi(entry->d_name) == 0 || atoi(entry->d_name) == getpid()) continue;
    snprintf(line, sizeof line, "/proc/self/task/%s/status", entry->d_name);
    FILE* status = fopen(line, "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "SigBlk: %llx", &blocked);
    fclose(status);
    CHECK(blocked >> (SIGALRM - 1) & 1);
  }
  closedir(threads);
}

static void signals(void) {
  const struct sigaction without_restart = {.sa_handler = ignore};
  const struct itimerval often = {{0, 150}, {0, 150}};
  sigaction(SIGALRM, &without_restart, NULL);
  setitimer(ITIMER_REAL, &often, NULL);
  init();
  open_window();
  for (int round = 0; round < 6; round++) exchange(WORLD, 1), exchange(WORLD, 1 << 20), add_to_cell_of(0);
  check_that_other_threads_block_signals();
  MPI_Win_free(&window);
  CHECK(cell == (rank == 0 ? 6 * size : 0));
  MPI_Finalize();
}

/* An allocator that can be interrupted while it holds its lock, and can fail in one thread. */

static const char* volatile starved_thread;
static volatile int interrupts_malloc, is_in_malloc;

#ifdef OWN_MALLOC
void* __libc_malloc(size_t bytes);

void* malloc(size_t bytes) {
  char name[16];
  if (is_in_malloc && gettid() == getpid()) _exit(4);
  if (interrupts_malloc && gettid() == getpid()) is_in_malloc = 1, raise(SIGUSR1);
  if (starved_thread && prctl(PR_GET_NAME, name) == 0 && strcmp(name, starved_thread) == 0) return NULL;
  return __libc_malloc(bytes);
}
#endif

/* NOLINTNEXTLINE(bugprone-signal-handler): programs do this, and it is what is tested */
static void abort_job(int signal) { (void)signal, MPI_Abort(WORLD, 42); }

static void abort_in_handler(void) {
  MPI_Comm copy;
  init();
  if (has("window")) open_window();
  signal(SIGSEGV, abort_job), signal(SIGUSR1, abort_job);
  if (rank == 0) printf("unflushed");
  if (rank == 0 && has("malloc")) interrupts_malloc = 1, MPI_Comm_dup(MPI_COMM_SELF, &copy);
  if (rank == 0) MPI_Send((void*)4096, 4, MPI_INT, 1, 0, WORLD);
  MPI_Barrier(WORLD);
}

/* Rank 0 is outside MPI when one of Weft's threads needs memory or a descriptor for rank 1. */
static void starve(void) {
  init();
  if (has("weft/progress")) open_window();
  if (rank == 0) {
    starved_thread = words[2];
    if (has("descriptors")) {
      const struct rlimit few = {64, 64};
      setrlimit(RLIMIT_NOFILE, &few);
      while (dup(0) >= 0) continue;
    }
    mkfifo(words[3], 0600);
    for (;;) pause();
  }
  while (access(words[3], F_OK) != 0) usleep(1000);
  if (has("weft/progress")) add_to_cell_of(0);
  MPI_Ssend(&cell, 1, MPI_INT, 0, 0, WORLD);
}

/* Forks */

static MPI_Comm copy;
static MPI_File file;
static MPI_Session session;

static void synchronize(void) { MPI_Barrier(WORLD); }

static void close_all(void) {
  MPI_File_close(&file);
  MPI_Win_free(&window);
  MPI_Comm_free(&copy);
}

static void finalize_all(void) {
  MPI_Comm_rank(WORLD, &rank);
  MPI_Session_finalize(&session);
  MPI_Finalize();
  printf("finalized\n");
}

static void fork_and_exit(void) {
  int status;
  fflush(stdout);
  const pid_t child = fork();
  if (child == 0 && has("early")) close_all(); /* as Python does, before it calls exit() */
  if (child == 0) exit(5);
  CHECK(waitpid(child, &status, 0) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 5);
}

static void forks(void) {
  char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME];
  init();
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Comm_dup(WORLD, &copy);
  open_window();
  MPI_File_open(WORLD, words[2], MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                &file);
  if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("service", MPI_INFO_NULL, port);
  atexit(finalize_all), atexit(close_all), atexit(synchronize);
  for (int round = 0; round < 3; round++) {
    if (rank == 0) fork_and_exit();
    exchange(copy, 50000), add_to_cell_of(0);
    MPI_Barrier(WORLD);
  }
  MPI_Lookup_name("service", MPI_INFO_NULL, found);
  CHECK(access(words[2], F_OK) == 0);
}

/* Sessions */

static MPI_Comm open_session(void) {
  MPI_Group group;
  MPI_Comm comm;
  MPI_Info info;
  MPI_Info_create(&info);
  if (has("single")) MPI_Info_set(info, "thread_level", "MPI_THREAD_SINGLE");
  MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Info_free(&info);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Group_free(&group);
  return comm;
}

static void spawn_from(MPI_Comm comm) {
  char* arguments[] = {"spawned", NULL};
  MPI_Comm child;
  MPI_Comm_spawn(words[0], arguments, 1, MPI_INFO_NULL, 0, comm, &child, MPI_ERRCODES_IGNORE);
  MPI_Barrier(child);
  MPI_Comm_disconnect(&child);
}

static int spawned(void) {
  MPI_Comm parents;
  init();
  MPI_Comm_get_parent(&parents);
  MPI_Barrier(parents);
  MPI_Comm_disconnect(&parents);
  return MPI_Finalize();
}

/* Some pairs of ranks are connected before MPI_Finalize, and some only after it. */
static void late_session(void) {
  init();
  if (has("spawn")) spawn_from(WORLD);
  MPI_Finalize();
  fork_and_exit();
  MPI_Comm comm = open_session();
  for (int round = 0; round < 40; round++) exchange(comm, round == 20 ? 100000 : 2000);
  if (has("spawn")) spawn_from(comm);
  fork_and_exit();
  MPI_Comm_free(&comm);
  MPI_Session_finalize(&session);
}

/* The ranks deadlock, or rank 1 dies, in a session that began after MPI_Finalize or outlives it. */
static void stuck_session(void) {
  init();
  if (!has("outliving")) MPI_Finalize();
  MPI_Comm comm = open_session();
  if (has("outliving")) MPI_Finalize();
  if (has("dies") && rank == 1) raise(SIGKILL);
  MPI_Recv(&cell, 1, MPI_INT, !rank, 0, comm, MPI_STATUS_IGNORE);
}

/* Rank 0 runs no exit handlers, and the others outlive it. */
static void no_exit_handlers(void) {
  init();
  int first = getpid();
  MPI_Bcast(&first, 1, MPI_INT, 0, WORLD);
  MPI_Finalize();
  if (rank == 0 && has("exec")) execlp("true", "true", NULL);
  if (rank == 0) _exit(0);
  for (int waited = 0; kill(first, 0) == 0 && waited < 30; waited++) usleep(10000);
}

/* Rank 1 ends its session and exits while rank 0, which has yet to receive, is stopped. */
static void stopped_receiver(void) {
  MPI_Comm comm = open_session();
  int pid = getpid(), numbers[500] = {0};
  MPI_Bcast(&pid, 1, MPI_INT, 0, comm);
  MPI_Barrier(comm);
  if (rank == 1) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
    kill(pid, SIGSTOP);
    if (fork() == 0) sleep(7), kill(pid, SIGCONT), _exit(0);
  } else {
    MPI_Send(NULL, 0, MPI_INT, 1, 1, comm);
  }
  for (int i = 0; i < 10; i++) {
    if (rank == 1) numbers[0] = i, MPI_Send(numbers, 500, MPI_INT, 0, 0, comm);
    if (rank == 0) MPI_Recv(numbers, 500, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE), CHECK(numbers[0] == i);
  }
  MPI_Session_finalize(&session);
}

/* Both ranks wait for longer than a proof of deadlock takes, and a second thread then sends. */
static void* send_late(void* unused) {
  sleep(4);
  MPI_Send(&cell, 1, MPI_INT, 1, 0, WORLD);
  return unused;
}

static void late_thread(void) {
  pthread_t thread;
  int got;
  init();
  if (rank == 0) pthread_create(&thread, NULL, send_late, NULL);
  MPI_Recv(&got, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
  rank == 0 ? pthread_join(thread, NULL) : MPI_Send(&got, 1, MPI_INT, 0, 0, WORLD);
  MPI_Finalize();
}

int main(int argc, char** argv) {
  (void)argc, words = argv;
  if (has("spawned")) return spawned();
  if (has("signals")) signals();
  if (has("abort")) abort_in_handler();
  if (has("starve")) starve();
  if (has("forks")) forks();
  if (has("late_session")) late_session();
  if (has("stuck_session")) stuck_session();
  if (has("no_exit_handlers")) no_exit_handlers();
  if (has("stopped_receiver")) stopped_receiver();
  if (has("late_thread")) late_thread();
  printf("ok\n");
  return 0;
}
