#include "measure.h"

#include <float.h>
#include <stdio.h>

#include "buffers.h"
#include "data.h"
#include "options.h"

enum { BATCHES = 5, BATCHES_IF_SLOW = 3, FIRST_USES = 3 };

typedef struct {
  int batches;
  long steps;  // in each
} Plan;

static bool takes_part(const Trial* t) { return t->comm != MPI_COMM_NULL; }

static bool is_timed(const Trial* t) {
  if (t->benchmark->times_waits) return takes_part(t) && t->rank != t->size - 1;
  return takes_part(t) && (t->leads || !t->benchmark->times_leaders_only);
}

static double time_batch(Trial* t, long steps) {
  t->waited = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (!takes_part(t)) return 0;
  const Benchmark* benchmark = t->benchmark;
  const long end = t->steps + steps;
  const double start = MPI_Wtime();
  if (benchmark->run)
    benchmark->run(t, steps);
  else
    for (; t->steps < end; t->steps++) benchmark->step(t);
  t->steps = end;
  return MPI_Wtime() - start;
}

// An MPI may map or register a GPU's buffer only when it sees it again.
static long first_steps(const Trial* t) {
  if (t->options->memory == HOST_MEMORY) return 1;
  return t->benchmark->has_root ? FIRST_USES * t->size : FIRST_USES;
}

// Seconds for a step on the slowest rank. Finding that out is also the warm-up.
static double estimate_step(Trial* t, double batch_seconds) {
  time_batch(t, first_steps(t));
  double best = DBL_MAX;
  for (long steps = 1;; steps *= 4) {
    double seconds = time_batch(t, steps);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (seconds > 0 && seconds / (double)steps < best) best = seconds / (double)steps;
    if (seconds > batch_seconds / 4) return best;
  }
}

static Plan plan_batches(Trial* t) {
  const double batch_seconds = t->options->seconds / (BATCHES + 1);
  const double step_seconds = estimate_step(t, batch_seconds);
  return (Plan){.batches = step_seconds > 2 * batch_seconds ? BATCHES_IF_SLOW : BATCHES,
                .steps = 1 + (long)(batch_seconds / step_seconds)};
}

static int median_position(const double* values, int count) {
  for (int i = 0;; i++) {
    int before = 0;
    for (int j = 0; j < count; j++) before += values[j] < values[i] || (values[j] == values[i] && j < i);
    if (before == count / 2) return i;
  }
}

static void summarise(Figure* figure, double own_us, bool counts) {
  const double for_least = counts ? own_us : DBL_MAX, for_sums[2] = {counts ? own_us : 0, counts};
  double sums[2] = {0, 1};
  MPI_Reduce(&for_least, &figure->least_us, 1, MPI_DOUBLE, MPI_MIN, 0, MPI_COMM_WORLD);
  MPI_Reduce(for_sums, &figure->most_us, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  MPI_Reduce(for_sums, sums, 2, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  figure->mean_us = sums[0] / sums[1];
}

// That all ranks together move in one operation.
static int blocks_for_rate(const Trial* t, int team_size) {
  switch (t->benchmark->rate) {
    case BYTES_ONE_WAY: return 1;
    case BYTES_BOTH_WAYS: return 2;
    case BYTES_OF_ALL_RANKS: return team_size;
    case MESSAGES_OF_ALL_PAIRS: return team_size / 2;
    case NO_RATE: break;
  }
  return 0;
}

static double rate_of(const Trial* t, int blocks, double us) {
  const double for_each = t->benchmark->rate == MESSAGES_OF_ALL_PAIRS ? 1e6 : t->bytes;
  return us > 0 ? for_each * blocks / us : 0;
}

static void prepare(Trial* t) {
  const size_t extent = (size_t)t->blocks * t->bytes;
  fill_pattern(t->out, t->rank, extent);
  clear_buffer(t->in, extent);
  t->steps = 0;
  if (t->benchmark->prepare) t->benchmark->prepare(t);
}

static void check(Trial* t) {
  if (!t->benchmark->finish || t->benchmark->finish(t)) return;
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  fprintf(stderr, "weft bench: rank %d has wrong data after %s of %d bytes\n", rank, t->benchmark->name,
          t->bytes);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

bool times_bare_copy(const Benchmark* benchmark, const Options* options) {
  return benchmark->has_bare_copy && options->memory == CUDA_MEMORY;
}

static void copy_blocks(Trial* t) {
  for (size_t i = 0; i < (size_t)t->blocks; i++)
    start_gpu_copy(t->in + i * t->bytes, t->out + i * t->bytes, t->bytes);
  wait_for_gpu();
}

// Microseconds for a copy on the last rank, which receives in every benchmark. The others wait in MPI.
// It overwrites `in`, so it comes after the check.
static double time_bare_copy(const Trial* of) {
  static const Benchmark bare_copy = {.step = copy_blocks};
  Trial t = *of;
  t.benchmark = &bare_copy;
  if (t.rank != t.size - 1) t.comm = MPI_COMM_NULL;
  unblock_gpu_copies(t.out);
  unblock_gpu_copies(t.in);
  const Plan plan = plan_batches(&t);
  double seconds[BATCHES];
  for (int i = 0; i < plan.batches; i++) seconds[i] = time_batch(&t, plan.steps);
  MPI_Allreduce(MPI_IN_PLACE, seconds, plan.batches, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds[median_position(seconds, plan.batches)] / (double)(plan.steps * t.blocks) * 1e6;
}

Figure measure(Trial* t, int team_size, const LineTrip* trip) {
  const Benchmark* benchmark = t->benchmark;
  Figure figure = {.bytes = t->bytes};
  if (takes_part(t)) prepare(t);

  const Plan plan = plan_batches(t);
  double own[BATCHES], slowest[BATCHES];
  figure.line_before_ns = time_line_trip(trip);
  for (int i = 0; i < plan.batches; i++) {
    const double seconds = time_batch(t, plan.steps);
    own[i] = benchmark->times_waits ? t->waited : seconds;
  }
  figure.line_after_ns = time_line_trip(trip);
  if (takes_part(t)) check(t);

  MPI_Allreduce(own, slowest, plan.batches, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  const long operations = plan.steps * (benchmark->operations ? benchmark->operations(t) : 1);
  summarise(&figure, own[median_position(slowest, plan.batches)] / (double)operations * 1e6, is_timed(t));
  figure.repetitions = operations * plan.batches;
  const int blocks = blocks_for_rate(t, team_size);
  figure.rate = rate_of(t, blocks, figure.most_us);
  if (!times_bare_copy(benchmark, t->options)) return figure;

  figure.bare_us = time_bare_copy(t);
  figure.bare_rate = rate_of(t, 1, figure.bare_us);
  if (figure.most_us > 0) figure.percent_of_bare = 100 * blocks * figure.bare_us / figure.most_us;
  return figure;
}
