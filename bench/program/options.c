#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

// In GiB. Counts and displacements are ints, and no block starts at the end of its buffer.
enum { LARGEST_SIZE = 1, LARGEST_BUFFER = 2 };

const char* const memory_names[MEMORY_KINDS] = {"host", "cuda", "managed", "pinned"};

static const Benchmark* const families[] = {point_to_point_benchmarks, collective_benchmarks,
                                            one_sided_benchmarks,      file_benchmarks,
                                            overlap_benchmarks,        NULL};

void print_help(void) {
  puts(
      "Usage: weft bench [-n RANKS] [OPTION]... [BENCHMARK | GROUP]...\n"
      "       mpiexec ... weft bench [OPTION]... [BENCHMARK | GROUP]...\n"
      "       weft bench --site [-hosts A,B] [-ppn RANKS] [--json FILE]\n"
      "Times MPI operations and checks their data. Without a name it runs p2p, coll, rma and io.\n\n"
      "  -n RANKS          start this many ranks with mpiexec (2)\n"
      "  --site            write weft-site.json: the hosts, the doctor's findings and a set of curves\n"
      "  --list            name the benchmarks and their groups; `all` is every one\n"
      "  --min SIZE        the smallest size, in bytes or with K, M or G (0)\n"
      "  --max SIZE        the largest size (4M)\n"
      "  --steps N         sizes from one power of two up to the next (1)\n"
      "  --sizes A,B,...   these sizes, in place of a range\n"
      "  --time MS         milliseconds for each size (20)\n"
      "  --buffer SIZE     leave out sizes that need a larger buffer on one rank, up to 2G (128M)\n"
      "  --memory KIND     host, cuda, managed or pinned: where the buffers and windows lie (host)\n"
      "  --threads N       threads of each rank in thread_latency (2)\n"
      "  --compute MS      how long the last rank computes in the overlap group (10)\n"
      "  --window KIND     allocate or create: how windows get host memory (allocate)\n"
      "  --directory PATH  where the io group puts its file (.)\n"
      "  --json FILE       also write the results as JSON; with -, print them in place of the tables");
}

void print_benchmarks(void) {
  for (const Benchmark* const* family = families; *family; family++)
    for (const Benchmark* b = *family; b->name; b++)
      printf("%-22s %-12s %s\n", b->name, b->group, b->summary);
}

// Keeps the first complaint.
__attribute__((format(printf, 2, 3))) static void refuse(Options* options, const char* format, ...) {
  if (options->error[0]) return;
  va_list values;
  va_start(values, format);
  vsnprintf(options->error, sizeof options->error, format, values);
  va_end(values);
}

static int read_number(Options* options, const char* flag, const char* text, int most) {
  char* end;
  const long number = strtol(text, &end, 10);
  if (!*end && number >= 1 && number <= most) return (int)number;
  refuse(options, "%s takes a whole number from 1 to %d, not '%s'", flag, most, text);
  return 1;
}

static size_t read_bytes(Options* options, const char* flag, const char* text, int most_gib) {
  static const char units[] = "KMG";
  char* end;
  const long long number = strtoll(text, &end, 10);
  const char* unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  const int shift = unit ? 10 * (int)(unit - units + 1) : 0;
  if (isdigit((unsigned char)*text) && !end[unit ? 1 : 0] && number <= (long long)most_gib << (30 - shift))
    return (size_t)number << shift;
  refuse(options, "%s takes a size up to %dG, such as 512, 16K or 4M, not '%s'", flag, most_gib, text);
  return 0;
}

static int read_size(Options* options, const char* flag, const char* text) {
  return (int)read_bytes(options, flag, text, LARGEST_SIZE);
}

static Memory read_memory(Options* options, const char* text) {
  for (int kind = 0; kind < MEMORY_KINDS; kind++)
    if (strcmp(text, memory_names[kind]) == 0) return (Memory)kind;
  refuse(options, "--memory takes host, cuda, managed or pinned, not '%s'", text);
  return HOST_MEMORY;
}

static void add_size(Options* options, int bytes) {
  if (options->size_count == MOST_SIZES)
    refuse(options, "a run has at most %d sizes", MOST_SIZES);
  else if (options->size_count == 0 || options->sizes[options->size_count - 1] != bytes)
    options->sizes[options->size_count++] = bytes;
}

static void add_range(Options* options, int smallest, int largest, int steps) {
  if (smallest > largest) refuse(options, "--min %d is above --max %d", smallest, largest);
  add_size(options, smallest);
  for (long long power = 1; power < largest; power *= 2)
    for (int step = 0; step < steps; step++) {
      const long long bytes = power + power * step / steps;
      if (bytes > smallest && bytes < largest) add_size(options, (int)bytes);
    }
  add_size(options, largest);
}

static void add_benchmark(Options* options, const Benchmark* benchmark) {
  for (int i = 0; i < options->benchmark_count; i++)
    if (options->benchmarks[i] == benchmark) return;
  options->benchmarks[options->benchmark_count++] = benchmark;
  options->wants_threads |= benchmark->needs_threads;
}

static void add_benchmarks(Options* options, const char* name) {
  bool known = false;
  for (const Benchmark* const* family = families; *family; family++)
    for (const Benchmark* b = *family; b->name; b++)
      if (strcmp(name, "all") == 0 || strcmp(name, b->name) == 0 || strcmp(name, b->group) == 0) {
        add_benchmark(options, b);
        known = true;
      }
  if (!known) refuse(options, "no benchmark or group is called '%s'; --list names them", name);
}

void read_options(Options* options, int argc, char** argv) {
  static const struct option flags[] = {{"help", no_argument, NULL, 'h'},
                                        {"list", no_argument, NULL, 'l'},
                                        {"min", required_argument, NULL, 'a'},
                                        {"max", required_argument, NULL, 'z'},
                                        {"steps", required_argument, NULL, 'p'},
                                        {"sizes", required_argument, NULL, 's'},
                                        {"time", required_argument, NULL, 't'},
                                        {"buffer", required_argument, NULL, 'b'},
                                        {"threads", required_argument, NULL, 'r'},
                                        {"compute", required_argument, NULL, 'c'},
                                        {"window", required_argument, NULL, 'w'},
                                        {"directory", required_argument, NULL, 'd'},
                                        {"json", required_argument, NULL, 'j'},
                                        {"memory", required_argument, NULL, 'm'},
                                        {NULL, 0, NULL, 0}};
  *options = (Options){
      .buffer_limit = 128 << 20, .seconds = 0.02, .compute_seconds = 0.01, .threads = 2, .directory = "."};
  int smallest = 0, largest = -1, steps = 1;
  for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
    switch (flag) {
      case 'h': options->wants_help = true; break;
      case 'l': options->wants_list = true; break;
      case 'a': smallest = read_size(options, "--min", optarg); break;
      case 'z': largest = read_size(options, "--max", optarg); break;
      case 'p': steps = read_number(options, "--steps", optarg, 32); break;
      case 't': options->seconds = read_number(options, "--time", optarg, 60000) / 1e3; break;
      case 'c': options->compute_seconds = read_number(options, "--compute", optarg, 60000) / 1e3; break;
      case 'b': options->buffer_limit = read_bytes(options, "--buffer", optarg, LARGEST_BUFFER); break;
      case 'm': options->memory = read_memory(options, optarg); break;
      case 'r': options->threads = read_number(options, "--threads", optarg, MOST_THREADS); break;
      case 'd': options->directory = optarg; break;
      case 'j': options->json = optarg; break;
      case 's':
        while (optarg) add_size(options, read_size(options, "--sizes", strsep(&optarg, ",")));
        break;
      case 'w':
        options->creates_windows = strcmp(optarg, "create") == 0;
        if (!options->creates_windows && strcmp(optarg, "allocate") != 0)
          refuse(options, "--window takes allocate or create, not '%s'", optarg);
        break;
      case ':': refuse(options, "%s needs a value", argv[optind - 1]); break;
      default: refuse(options, "there is no option %s; --help lists them", argv[optind - 1]);
    }
  }
  if (options->memory != HOST_MEMORY) options->creates_windows = true;
  if (largest < 0) largest = smallest > 4 << 20 ? smallest : 4 << 20;
  if (options->size_count == 0) add_range(options, smallest, largest, steps);

  static const char* const usual[] = {"p2p", "coll", "rma", "io", NULL};
  for (const char* const* name = optind < argc ? (const char* const*)argv + optind : usual; *name; name++)
    add_benchmarks(options, *name);
}
