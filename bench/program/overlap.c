// How long the other ranks wait for their side of an operation, while the last rank computes after starting
// its own. An MPI that makes no progress outside its calls keeps them waiting for the whole computation.
#include <time.h>

#include "benchmark.h"
#include "data.h"
#include "options.h"

enum { LAST_SENDS, LAST_RECEIVES, ALL_REDUCE };

// The others start this much later, so that the last rank has left MPI by then.
static const double head_start_seconds = 200e-6;

// Not MPI_Wtime, in which an MPI could make progress.
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void compute_for(double seconds) {
  const double end = now() + seconds;
  while (now() < end) continue;
}

static bool is_last(const Trial* t) { return t->rank == t->size - 1; }
static bool sends(const Trial* t) { return is_last(t) == (t->benchmark->variant == LAST_SENDS); }

static void start(Trial* t, MPI_Request* request) {
  if (t->benchmark->variant == ALL_REDUCE)
    MPI_Iallreduce(t->out, t->in, t->bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, t->comm, request);
  else if (sends(t))
    MPI_Isend(t->out, t->bytes, MPI_BYTE, t->peer, 0, t->comm, request);
  else
    MPI_Irecv(t->in, t->bytes, MPI_BYTE, t->peer, 0, t->comm, request);
}

static void overlap_step(Trial* t) {
  MPI_Request request;
  MPI_Barrier(t->comm);
  if (!is_last(t)) compute_for(head_start_seconds);
  const double began = now();
  start(t, &request);
  if (is_last(t)) compute_for(t->options->compute_seconds);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (!is_last(t)) t->waited += now() - began;
}

static bool has_message(Trial* t) { return sends(t) || holds_pattern(t->in, t->peer, 0, t->bytes); }
static void prepare_numbers(Trial* t) { fill_numbers(t->out, t->rank, t->bytes); }
static bool has_sums(Trial* t) { return holds_sums(t->in, t->size, 1, 0, t->bytes); }

const Benchmark overlap_benchmarks[] = {
    {"overlap_send", "overlap", "the receiver's wait while the sender computes after MPI_Isend",
     .step = overlap_step, .finish = has_message, .team = FIRST_AND_LAST, .times_waits = true,
     .variant = LAST_SENDS},
    {"overlap_receive", "overlap", "the sender's wait while the receiver computes after MPI_Irecv",
     .step = overlap_step, .finish = has_message, .team = FIRST_AND_LAST, .times_waits = true,
     .variant = LAST_RECEIVES},
    {"overlap_allreduce", "overlap", "the others' wait while one rank computes after MPI_Iallreduce",
     .prepare = prepare_numbers, .step = overlap_step, .finish = has_sums, .unit = sizeof(double),
     .times_waits = true, .variant = ALL_REDUCE},
    {NULL}};
