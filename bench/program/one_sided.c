// The first rank works on the window of the last. Each operation is completed before the next begins.
#include "benchmark.h"
#include "buffers.h"
#include "data.h"
#include "options.h"

enum { PUT, GET, ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

// The program runs one trial at a time.
static MPI_Win window;
static unsigned char* exposed;
static MPI_Group only_peer;
static long long operand, expected;  // must last until the flush

static void prepare_window(Trial* t) {
  if (t->options->creates_windows) {
    exposed = allocate_buffer(t->bytes);
    MPI_Win_create(exposed, t->bytes, 1, MPI_INFO_NULL, t->comm, &window);
  } else {
    MPI_Win_allocate(t->bytes, 1, MPI_INFO_NULL, t->comm, &exposed, &window);
  }
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->rank, 0, window);
  if (t->benchmark->variant == GET)
    fill_pattern(exposed, t->rank, t->bytes);
  else
    clear_buffer(exposed, t->bytes);
  MPI_Win_unlock(t->rank, window);
  if (t->benchmark->variant == ACCUMULATE) fill_numbers(t->out, t->rank, t->bytes);

  MPI_Group both;
  MPI_Comm_group(t->comm, &both);
  MPI_Group_incl(both, 1, &t->peer, &only_peer);
  MPI_Group_free(&both);
}

static void operate(Trial* t, long step) {
  const int doubles = t->bytes / (int)sizeof(double);
  switch (t->benchmark->variant) {
    case PUT: MPI_Put(t->out, t->bytes, MPI_BYTE, t->peer, 0, t->bytes, MPI_BYTE, window); break;
    case GET: MPI_Get(t->in, t->bytes, MPI_BYTE, t->peer, 0, t->bytes, MPI_BYTE, window); break;
    case ACCUMULATE:
      MPI_Accumulate(t->out, doubles, MPI_DOUBLE, t->peer, 0, doubles, MPI_DOUBLE, MPI_SUM, window);
      break;
    case FETCH_AND_OP:
      operand = 1;
      MPI_Fetch_and_op(&operand, t->in, MPI_LONG_LONG, t->peer, 0, MPI_SUM, window);
      break;
    case COMPARE_AND_SWAP:
      operand = step + 1;
      expected = step;
      MPI_Compare_and_swap(&operand, &expected, t->in, MPI_LONG_LONG, t->peer, 0, window);
  }
}

static void with_fence(Trial* t, long steps) {
  MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
  for (long i = 0; i < steps; i++) {
    if (t->leads) operate(t, t->steps + i);
    MPI_Win_fence(i == steps - 1 ? MPI_MODE_NOSUCCEED : 0, window);
  }
}

static void with_pscw(Trial* t, long steps) {
  for (long i = 0; i < steps; i++) {
    if (t->leads) {
      MPI_Win_start(only_peer, 0, window);
      operate(t, t->steps + i);
      MPI_Win_complete(window);
    } else {
      MPI_Win_post(only_peer, 0, window);
      MPI_Win_wait(window);
    }
  }
}

static void with_lock(Trial* t, long steps) {
  for (long i = 0; t->leads && i < steps; i++) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->peer, 0, window);
    operate(t, t->steps + i);
    MPI_Win_unlock(t->peer, window);
  }
}

static void with_flush(Trial* t, long steps) {
  if (!t->leads) return;
  MPI_Win_lock(MPI_LOCK_SHARED, t->peer, 0, window);
  for (long i = 0; i < steps; i++) {
    operate(t, t->steps + i);
    MPI_Win_flush(t->peer, window);
  }
  MPI_Win_unlock(t->peer, window);
}

static bool has_taken_effect(const Trial* t) {
  switch (t->benchmark->variant) {
    case PUT: return t->leads || holds_pattern(exposed, t->peer, 0, t->bytes);
    case GET: return !t->leads || holds_pattern(t->in, t->peer, 0, t->bytes);
    case ACCUMULATE: return t->leads || holds_sums(exposed, 1, t->steps, 0, t->bytes);
    default: return t->leads ? holds_counter(t->in, t->steps - 1) : holds_counter(exposed, t->steps);
  }
}

static bool finish_window(Trial* t) {
  MPI_Barrier(t->comm);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->rank, 0, window);
  const bool is_right = has_taken_effect(t);
  MPI_Win_unlock(t->rank, window);
  MPI_Win_free(&window);
  MPI_Group_free(&only_peer);
  if (t->options->creates_windows) free_buffer(exposed);
  return is_right;
}

#define ON_WINDOW(name, summary, operation, completion, ...)                                        \
  {                                                                                                 \
    name, "rma", summary, .prepare = prepare_window, .run = completion, .finish = finish_window,    \
                          .team = FIRST_AND_LAST, .times_leaders_only = true, .variant = operation, \
                          __VA_ARGS__                                                               \
  }
#define EACH_COMPLETION(name, operation, ...)                                                             \
  ON_WINDOW(name "_fence", "active target, with a fence", operation, with_fence, __VA_ARGS__),            \
      ON_WINDOW(name "_pscw", "active target, with post, start, complete and wait", operation, with_pscw, \
                __VA_ARGS__),                                                                             \
      ON_WINDOW(name "_lock", "passive target, with lock and unlock", operation, with_lock, __VA_ARGS__), \
      ON_WINDOW(name "_flush", "passive target, with a flush", operation, with_flush, __VA_ARGS__)
#define ON_COUNTER(name, operation)                                                            \
  ON_WINDOW(name, "passive target, with a flush", operation, with_flush, .has_one_size = true, \
            .only_size = sizeof(long long))

const Benchmark one_sided_benchmarks[] = {
    EACH_COMPLETION("put", PUT, .rate = BYTES_ONE_WAY),
    EACH_COMPLETION("get", GET, .rate = BYTES_ONE_WAY),
    EACH_COMPLETION("accumulate", ACCUMULATE, .rate = BYTES_ONE_WAY, .unit = sizeof(double)),
    ON_COUNTER("fetch_and_op", FETCH_AND_OP),
    ON_COUNTER("compare_and_swap", COMPARE_AND_SWAP),
    {NULL}};
