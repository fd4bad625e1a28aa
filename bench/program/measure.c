#include "measure.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#include "data.h"
#include "options.h"

enum { BATCHES = 5, BATCHES_IF_SLOW = 3 };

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

// Seconds for a step on the slowest rank. Finding that out is also the warm-up.
static double estimate_step(Trial* t, double batch_seconds) {
  time_batch(t, 1);
  double best = DBL_MAX;
  for (long steps = 1;; steps *= 4) {
    double seconds = time_batch(t, steps);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (seconds > 0 && seconds / (double)steps < best) best = seconds / (double)steps;
    if (seconds > batch_seconds / 4) return best;
  }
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

static double amount_for_rate(const Trial* t, int team_size) {
  switch (t->benchmark->rate) {
    case BYTES_ONE_WAY: return t->bytes;
    case BYTES_BOTH_WAYS: return 2.0 * t->bytes;
    case BYTES_OF_ALL_RANKS: return (double)team_size * t->bytes;
    case MESSAGES_OF_ALL_PAIRS: return 1e6 * team_size / 2;
    case NO_RATE: break;
  }
  return 0;
}

static void prepare(Trial* t) {
  const size_t extent = (size_t)t->blocks * t->bytes;
  fill_pattern(t->out, t->rank, extent);
  memset(t->in, 0, extent);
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

Figure measure(Trial* t, int team_size, const LineTrip* trip) {
  const Benchmark* benchmark = t->benchmark;
  Figure figure = {.bytes = t->bytes};
  if (takes_part(t)) prepare(t);

  const double batch_seconds = t->options->seconds / (BATCHES + 1);
  const double step_seconds = estimate_step(t, batch_seconds);
  const long steps = 1 + (long)(batch_seconds / step_seconds);
  const int batches = step_seconds > 2 * batch_seconds ? BATCHES_IF_SLOW : BATCHES;
  double own[BATCHES], slowest[BATCHES];
  figure.line_before_ns = time_line_trip(trip);
  for (int i = 0; i < batches; i++) {
    const double seconds = time_batch(t, steps);
    own[i] = benchmark->times_waits ? t->waited : seconds;
  }
  figure.line_after_ns = time_line_trip(trip);
  if (takes_part(t)) check(t);

  MPI_Allreduce(own, slowest, batches, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  const long operations = steps * (benchmark->operations ? benchmark->operations(t) : 1);
  summarise(&figure, own[median_position(slowest, batches)] / (double)operations * 1e6, is_timed(t));
  figure.repetitions = operations * batches;
  if (figure.most_us > 0) figure.rate = amount_for_rate(t, team_size) / figure.most_us;
  return figure;
}
