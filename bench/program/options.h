// The command line of the benchmark program.
#pragma once

#include <stdio.h>

#include "benchmark.h"

enum { MOST_BENCHMARKS = 128, MOST_SIZES = 1024, MOST_THREADS = 64 };

struct Options {
  const Benchmark* benchmarks[MOST_BENCHMARKS];
  int benchmark_count;
  int sizes[MOST_SIZES];
  int size_count;
  int buffer_limit;
  double seconds;          // for each size
  double compute_seconds;  // in each step of the overlap group
  int threads;
  bool creates_windows;  // over memory from malloc
  const char* directory;
  const char* json;
  bool wants_help, wants_list, wants_threads;
  char error[256];  // empty if the command line is good
};

// Makes no MPI call, since the thread level depends on it.
void read_options(Options* options, int argc, char** argv);
void print_help(void);
void print_benchmarks(void);
