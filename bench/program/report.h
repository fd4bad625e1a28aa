// The tables, printed as the figures come, and the JSON, written once it is whole. Only rank 0 reports.
#pragma once

#include <stdio.h>

#include "gpu.h"
#include "measure.h"

typedef struct {
  const Options* options;
  const char* json_path;
  bool prints_tables;
  FILE* json;  // fills `text`
  char* text;
  size_t length;
  int benchmarks, figures;  // so far: in the report, and in its last benchmark
} Report;

// These two say why when they fail.
bool open_report(Report* report, const Options* options, int ranks, const Gpus* gpus);
bool close_report(Report* report);

void begin_benchmark(Report* report, const Benchmark* benchmark, int ranks);
void add_figure(Report* report, const Benchmark* benchmark, const Figure* figure);
void end_benchmark(Report* report, int sizes_left_out);
