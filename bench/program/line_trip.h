// How far apart the cores of the first and the last rank are at this moment. Where cores share a cache, small
// messages are several times faster, and a virtual machine's cores move about without notice.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
  atomic_long* line;  // only on those two ranks, and only if they share a host that has a core for each rank
  int rank;
  bool by_threads;  // on rank 0 of a host with too few cores, where ranks are not bound to cores
} LineTrip;

// Both are collective over MPI_COMM_WORLD.
LineTrip open_line_trip(void);
// Nanoseconds for a cache line to go one way, on rank 0. Zero where that is not known.
double time_line_trip(const LineTrip* trip);
