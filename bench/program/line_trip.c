#define _GNU_SOURCE  // for CPU sets
#include "line_trip.h"

#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 8, ROUND_TRIPS = 64, SPINS_BEFORE_YIELD = 20000, STOP = -1 };
static const double most_seconds = 0.01;

static bool host_is_oversubscribed(void) {
  MPI_Comm host;
  int ranks;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &ranks);
  MPI_Comm_free(&host);
  return ranks > sysconf(_SC_NPROCESSORS_ONLN);
}

static atomic_long* map_line(const char* name, int flags) {
  const int file = shm_open(name, O_RDWR | flags, 0600);
  if (file < 0) return NULL;
  void* line = posix_fallocate(file, 0, sizeof(atomic_long)) != 0
                   ? MAP_FAILED
                   : mmap(NULL, sizeof(atomic_long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return line == MAP_FAILED ? NULL : line;
}

// Not a shared window: the figure is also wanted when the library has been told to use the network alone.
LineTrip open_line_trip(void) {
  LineTrip trip = {NULL, 0, false};
  int size;
  MPI_Comm_rank(MPI_COMM_WORLD, &trip.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const bool oversubscribed = host_is_oversubscribed();
  trip.by_threads = oversubscribed && trip.rank == 0;

  char name[64];
  snprintf(name, sizeof name, "/weft-bench-%d-%lld", (int)getpid(), (long long)time(NULL));
  if (trip.rank == 0 && !oversubscribed) trip.line = map_line(name, O_CREAT | O_EXCL);
  MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (trip.rank == size - 1) trip.line = map_line(name, 0);
  int ends = trip.line != NULL;
  MPI_Allreduce(MPI_IN_PLACE, &ends, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (trip.rank == 0) shm_unlink(name);
  if (ends != 2) trip.line = NULL;
  return trip;
}

static long await_change(atomic_long* line, long old) {
  for (int spins = 0;; spins++) {
    const long value = atomic_load_explicit(line, memory_order_acquire);
    if (value != old) return value;
    if (spins > SPINS_BEFORE_YIELD) sched_yield();
  }
}

static long send_and_await(atomic_long* line, long value) {
  atomic_store_explicit(line, value, memory_order_release);
  return await_change(line, value);
}

// Not MPI_Wtime, which only one thread may call.
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// The best sample counts, because anything else that happens only adds time.
static double lead(atomic_long* line) {
  long value = send_and_await(line, 1);
  const double deadline = now() + most_seconds;
  double best = most_seconds;
  for (int sample = 0; sample < SAMPLES && now() < deadline; sample++) {
    const double start = now();
    for (int i = 0; i < ROUND_TRIPS; i++) value = send_and_await(line, value + 1);
    const double seconds = now() - start;
    if (seconds < best) best = seconds;
  }
  send_and_await(line, STOP);
  return best < most_seconds ? best / (2 * ROUND_TRIPS) * 1e9 : 0;
}

static void follow(atomic_long* line) {
  for (long value = await_change(line, 0); value != STOP;) value = send_and_await(line, value + 1);
  atomic_store_explicit(line, 0, memory_order_release);
}

typedef struct {
  _Alignas(128) atomic_long line;
  _Alignas(128) double nanoseconds;
} PingPong;

static void move_to(long cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET((size_t)cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
}

static void* follow_on_last_cpu(void* shared) {
  move_to(sysconf(_SC_NPROCESSORS_ONLN) - 1);
  follow(&((PingPong*)shared)->line);
  return NULL;
}

static void* lead_on_first_cpu(void* argument) {
  PingPong* shared = argument;
  pthread_t follower;
  if (pthread_create(&follower, NULL, follow_on_last_cpu, shared) != 0) return NULL;
  move_to(0);
  shared->nanoseconds = lead(&shared->line);
  pthread_join(follower, NULL);
  return NULL;
}

static double time_between_threads(void) {
  PingPong shared = {0, 0};
  pthread_t leader;
  if (sysconf(_SC_NPROCESSORS_ONLN) > 1 && pthread_create(&leader, NULL, lead_on_first_cpu, &shared) == 0)
    pthread_join(leader, NULL);
  return shared.nanoseconds;
}

double time_line_trip(const LineTrip* trip) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (trip->by_threads) return time_between_threads();
  if (!trip->line) return 0;
  if (trip->rank == 0) return lead(trip->line);
  follow(trip->line);
  return 0;
}
