// Times one benchmark at one size.
#pragma once

#include "benchmark.h"
#include "line_trip.h"

// Complete on rank 0.
typedef struct {
  int bytes;
  long repetitions;
  double least_us, most_us, mean_us;  // for one operation, over the ranks
  double rate;                        // MB/s or messages a second, by the slowest rank
  double line_before_ns, line_after_ns;
  double bare_us, bare_rate;  // of one plain copy, if `times_bare_copy`
  double percent_of_bare;     // `rate` over `bare_rate`
} Figure;

bool times_bare_copy(const Benchmark* benchmark, const Options* options);

// Collective over MPI_COMM_WORLD. The trial's communicator is null on a rank that takes no part.
Figure measure(Trial* trial, int team_size, const LineTrip* trip);
