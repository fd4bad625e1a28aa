// What a benchmark is. Each family of them is one file that ends in a table.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct Benchmark Benchmark;
typedef struct Options Options;

// One benchmark at one size, as a rank that takes part sees it.
typedef struct {
  const Benchmark* benchmark;
  const Options* options;
  MPI_Comm comm;
  int rank, size;
  int peer;    // the rank at the same position in the other half
  bool leads;  // in the lower half
  int bytes;
  int blocks;               // of `bytes` each, in either buffer
  unsigned char *out, *in;  // see buffers.h
  long steps;               // made since `prepare`
  double waited;            // seconds in this batch; see `times_waits`
} Trial;

enum { LONGEST_WINDOW = 64 };

typedef enum { EVERY_RANK, FIRST_AND_LAST, ALL_PAIRS } Team;
typedef enum { ONE_BLOCK, TWO_BLOCKS, BLOCK_PER_RANK, BLOCK_PER_THREAD, WINDOW_OF_BLOCKS } Buffers;
typedef enum { NO_RATE, BYTES_ONE_WAY, BYTES_BOTH_WAYS, BYTES_OF_ALL_RANKS, MESSAGES_OF_ALL_PAIRS } Rate;

struct Benchmark {
  const char* name;
  const char* group;
  const char* summary;
  void (*prepare)(Trial*);  // `out` holds this rank's pattern already, and `in` is zeroed
  void (*step)(Trial*);
  void (*run)(Trial*, long steps);  // in place of a loop over `step`
  bool (*finish)(Trial*);           // whether the data is right
  int (*operations)(const Trial*);  // in a step, where that is not one
  Team team;
  Buffers buffers;
  Rate rate;
  int unit;  // sizes are multiples of this
  bool has_one_size;
  int only_size;
  bool times_leaders_only;
  bool times_waits;  // the figure is what `step` adds to `waited`, on every rank but the last
  bool needs_threads;
  bool has_root;       // which is each rank in turn
  bool has_bare_copy;  // in CUDA memory, a plain copy of its blocks is timed beside it
  int variant;         // for benchmarks that share their functions
};

// Each ends with an entry that has no name.
extern const Benchmark point_to_point_benchmarks[], collective_benchmarks[], one_sided_benchmarks[],
    file_benchmarks[], overlap_benchmarks[];
