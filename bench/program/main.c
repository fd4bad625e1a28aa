// The program behind `weft bench`. It builds against any MPI:  mpicc -O2 -pthread *.c -o weft-bench
#include "buffers.h"
#include "options.h"
#include "report.h"

enum { WINDOW_BYTES = 16 << 20 };

typedef struct {
  Options options;
  int rank, size;
  LineTrip trip;
  Report report;
} Run;

static int size_of_team(Team team, int ranks) {
  return team == FIRST_AND_LAST ? 2 : team == ALL_PAIRS ? ranks - ranks % 2 : ranks;
}

// The last rank is always in, since it is the one most likely to be on another host.
static Trial join_team(const Run* run, const Benchmark* benchmark, int team_size) {
  Trial trial = {.benchmark = benchmark, .options = &run->options, .comm = MPI_COMM_WORLD, .size = team_size};
  if (team_size < run->size) {
    const bool is_in = run->rank < team_size / 2 || run->rank >= run->size - team_size / 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_in ? 0 : MPI_UNDEFINED, 0, &trial.comm);
  }
  if (trial.comm != MPI_COMM_NULL) MPI_Comm_rank(trial.comm, &trial.rank);
  trial.peer = (trial.rank + team_size / 2) % team_size;
  trial.leads = trial.rank < team_size / 2;
  return trial;
}

static int count_blocks(const Trial* t) {
  switch (t->benchmark->buffers) {
    case ONE_BLOCK: break;
    case TWO_BLOCKS: return 2;
    case BLOCK_PER_RANK: return t->size;
    case BLOCK_PER_THREAD: return t->options->threads;
    case WINDOW_OF_BLOCKS:
      if (t->bytes <= WINDOW_BYTES / LONGEST_WINDOW) return LONGEST_WINDOW;
      return t->bytes <= WINDOW_BYTES / 2 ? WINDOW_BYTES / t->bytes : 2;
  }
  return 1;
}

// The sizes asked for, as far as the benchmark can take them. Returns how many there are.
static int choose_sizes(const Options* options, const Benchmark* benchmark, int* sizes) {
  sizes[0] = benchmark->only_size;
  if (benchmark->has_one_size) return 1;
  int count = 0;
  for (int i = 0; i < options->size_count; i++) {
    const int asked = options->sizes[i];
    const int bytes = benchmark->unit ? asked - asked % benchmark->unit : asked;
    if ((bytes > 0 || asked == 0) && (count == 0 || sizes[count - 1] != bytes)) sizes[count++] = bytes;
  }
  return count;
}

static void run_benchmark(Run* run, const Benchmark* benchmark) {
  const int team_size = size_of_team(benchmark->team, run->size);
  Trial trial = join_team(run, benchmark, team_size);
  if (run->rank == 0) begin_benchmark(&run->report, benchmark, team_size);
  int sizes[MOST_SIZES], left_out = 0;
  const int size_count = choose_sizes(&run->options, benchmark, sizes);
  for (int i = 0; i < size_count; i++) {
    trial.bytes = sizes[i];
    trial.blocks = count_blocks(&trial);
    const size_t extent = (size_t)trial.blocks * trial.bytes;
    if (extent > run->options.buffer_limit) {
      left_out++;
      continue;
    }
    const size_t own_extent = trial.comm == MPI_COMM_NULL ? 0 : extent;
    trial.out = allocate_buffer(own_extent);
    trial.in = allocate_buffer(own_extent);
    const Figure figure = measure(&trial, team_size, &run->trip);
    if (run->rank == 0) add_figure(&run->report, benchmark, &figure);
    free_buffer(trial.out);
    free_buffer(trial.in);
  }
  if (run->rank == 0) end_benchmark(&run->report, left_out);
  if (trial.comm != MPI_COMM_WORLD && trial.comm != MPI_COMM_NULL) MPI_Comm_free(&trial.comm);
}

static int refuse_run(const Run* run, const char* why) {
  if (run->rank == 0) fprintf(stderr, "weft bench: %s\n", why);
  return 2;
}

static int run_all(Run* run, int thread_level) {
  const Options* options = &run->options;
  if (options->error[0]) return refuse_run(run, options->error);
  if (options->wants_help || options->wants_list) {
    if (run->rank == 0) (options->wants_help ? print_help : print_benchmarks)();
    return 0;
  }
  if (run->size < 2) return refuse_run(run, "it takes at least 2 ranks");
  if (options->wants_threads && thread_level != MPI_THREAD_MULTIPLE)
    return refuse_run(run, "thread_latency needs MPI_THREAD_MULTIPLE, which this MPI does not give");

  Gpus gpus = {.count = 0};
  if (options->memory != HOST_MEMORY && !open_gpu(&gpus)) return 1;
  choose_memory(options->memory);

  int can_report = run->rank != 0 || open_report(&run->report, options, run->size, &gpus);
  MPI_Bcast(&can_report, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (!can_report) return 1;
  run->trip = open_line_trip();
  for (int i = 0; i < options->benchmark_count; i++) run_benchmark(run, options->benchmarks[i]);
  return run->rank == 0 && !close_report(&run->report);
}

int main(int argc, char** argv) {
  static Run run;
  read_options(&run.options, argc, argv);
  int level;
  MPI_Init_thread(NULL, NULL, run.options.wants_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &run.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &run.size);
  const int status = run_all(&run, level);
  MPI_Finalize();
  return run.rank == 0 ? status : 0;
}
