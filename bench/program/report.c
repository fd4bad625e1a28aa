#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"

static void write_json_string(FILE* to, const char* text) {
  fputc('"', to);
  for (const unsigned char* c = (const unsigned char*)text; *c; c++) {
    if (*c < ' ' || *c == '"' || *c == '\\')
      fprintf(to, "\\u%04x", *c);
    else
      fputc(*c, to);
  }
  fputc('"', to);
}

static bool write_file(const char* path, const char* mode, const char* text) {
  FILE* file = fopen(path, mode);
  const bool written = file && fputs(text, file) >= 0;
  if (file && fclose(file) == 0 && written) return true;
  fprintf(stderr, "weft bench: cannot write %s: %s\n", path, strerror(errno));
  return false;
}

static void write_memory(FILE* json, Memory memory, const Gpus* gpus) {
  fprintf(json, ", \"memory\": \"%s\"", memory_names[memory]);
  if (memory == HOST_MEMORY) return;
  fputs(", \"gpus\": {\"name\": ", json);
  write_json_string(json, gpus->name);
  fprintf(json, ", \"count\": %d, \"first_and_last_share\": %s}", gpus->count,
          gpus->first_and_last_share ? "true" : "false");
}

static void print_memory(Memory memory, const Gpus* gpus, int ranks) {
  if (memory == HOST_MEMORY) return;
  printf("# Buffers in %s memory, with %s. ", memory_names[memory], gpus->name);
  if (gpus->count == ranks)
    puts("Each rank has its own GPU.");
  else if (gpus->count == 1)
    puts("The ranks share one GPU.");
  else
    printf("The ranks share %d GPUs; the first and the last have %s.\n", gpus->count,
           gpus->first_and_last_share ? "the same" : "different ones");
}

bool open_report(Report* report, const Options* options, int ranks, const Gpus* gpus) {
  const bool prints_json = options->json && strcmp(options->json, "-") == 0;
  *report = (Report){
      .options = options, .json_path = prints_json ? NULL : options->json, .prints_tables = !prints_json};
  if (report->json_path && !write_file(report->json_path, "a", "")) return false;

  char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(library, &length);
  library[strcspn(library, "\n")] = '\0';
  const char* level = options->wants_threads ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE";

  report->json = open_memstream(&report->text, &report->length);
  fputs("{\"library\": ", report->json);
  write_json_string(report->json, library);
  fprintf(report->json, ", \"ranks\": %d, \"thread_level\": \"%s\"", ranks, level);
  write_memory(report->json, options->memory, gpus);
  fputs(", \"benchmarks\": [", report->json);
  if (!report->prints_tables) return true;
  printf("# %s\n# %d ranks, %s. Times are for one operation, over the ranks.\n", library, ranks, level);
  print_memory(options->memory, gpus, ranks);
  if (!options->wants_threads) puts("# thread_latency needs a run of its own, with another thread level.");
  return true;
}

bool close_report(Report* report) {
  fputs("]}\n", report->json);
  fclose(report->json);
  if (!report->prints_tables) fputs(report->text, stdout);
  const bool written = !report->json_path || write_file(report->json_path, "w", report->text);
  free(report->text);
  return written;
}

static bool counts_messages(const Benchmark* benchmark) { return benchmark->rate == MESSAGES_OF_ALL_PAIRS; }

void begin_benchmark(Report* report, const Benchmark* benchmark, int ranks) {
  fprintf(report->json, "%s\n {\"name\": \"%s\", \"group\": \"%s\", \"ranks\": %d, \"figures\": [",
          report->benchmarks++ ? "," : "", benchmark->name, benchmark->group, ranks);
  report->figures = 0;
  if (!report->prints_tables) return;
  printf("\n# %s on %d ranks: %s\n%11s %12s %12s %12s %12s", benchmark->name, ranks, benchmark->summary,
         "bytes", "repetitions", "minimum/us", "maximum/us", "mean/us");
  if (benchmark->rate != NO_RATE) printf(" %12s", counts_messages(benchmark) ? "messages/s" : "MB/s");
  if (times_bare_copy(benchmark, report->options))
    printf(" %12s %14s %9s", "bare/us", counts_messages(benchmark) ? "bare-copies/s" : "bare-MB/s",
           "%-of-bare");
  printf(" %8s\n", "line/ns");
}

void add_figure(Report* report, const Benchmark* benchmark, const Figure* f) {
  const bool knows_line = f->line_before_ns > 0 && f->line_after_ns > 0;
  const bool has_bare = times_bare_copy(benchmark, report->options);
  const char* rate_key = counts_messages(benchmark) ? "messages_per_s" : "mb_per_s";
  const int decimals = counts_messages(benchmark) ? 0 : 1;
  fprintf(report->json,
          "%s\n  {\"bytes\": %d, \"repetitions\": %ld, \"min_us\": %.6g, \"max_us\": %.6g, \"mean_us\": %.6g",
          report->figures++ ? "," : "", f->bytes, f->repetitions, f->least_us, f->most_us, f->mean_us);
  if (benchmark->rate != NO_RATE) fprintf(report->json, ", \"%s\": %.6g", rate_key, f->rate);
  if (has_bare)
    fprintf(report->json, ", \"bare_us\": %.6g, \"bare_%s\": %.6g, \"percent_of_bare\": %.6g", f->bare_us,
            rate_key, f->bare_rate, f->percent_of_bare);
  if (knows_line) fprintf(report->json, ", \"line_ns\": [%.1f, %.1f]", f->line_before_ns, f->line_after_ns);
  fputc('}', report->json);

  if (!report->prints_tables) return;
  printf("%11d %12ld %12.3f %12.3f %12.3f", f->bytes, f->repetitions, f->least_us, f->most_us, f->mean_us);
  if (benchmark->rate != NO_RATE) printf(" %12.*f", decimals, f->rate);
  if (has_bare) printf(" %12.3f %14.*f %9.1f", f->bare_us, decimals, f->bare_rate, f->percent_of_bare);
  if (knows_line)
    printf(" %8.0f\n", (f->line_before_ns + f->line_after_ns) / 2);
  else
    printf(" %8s\n", "-");
  fflush(stdout);
}

void end_benchmark(Report* report, int sizes_left_out) {
  fputs("]}", report->json);
  if (report->prints_tables && sizes_left_out)
    printf("# Sizes left out, since they need a larger --buffer: %d\n", sizes_left_out);
}
