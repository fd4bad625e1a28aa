// The command line of the benchmark program.
#pragma once

#include <stdio.h>

#include "benchmark.h"
#include "gpu.h"

enum { MOST_BENCHMARKS = 128, MOST_SIZES = 1024, MOST_THREADS = 64 };

struct Options {
  const Benchmark* benchmarks[MOST_BENCHMARKS];
  int benchmark_count;
  int sizes[MOST_SIZES];
  int size_count;
  size_t buffer_limit;
  Memory memory;
  double seconds;          // for each size
  double compute_seconds;  // in each step of the overlap group
  int threads;
  bool creates_windows;  // over a buffer of the program's
  const char* directory;
  const char* json;
  bool wants_help, wants_list, wants_threads;
  char error[256];  // empty if the command line is good
};

extern const char* const memory_names[MEMORY_KINDS];

// Makes no MPI call, since the thread level depends on it.
void read_options(Options* options, int argc, char** argv);
void print_help(void);
void print_benchmarks(void);
