#include <pthread.h>
#include <stdio.h>

#include "benchmark.h"
#include "data.h"
#include "gpu.h"
#include "options.h"

enum { DATA_TAG, WINDOW_DONE_TAG };

static unsigned char* block(unsigned char* buffer, const Trial* t, int index) {
  return buffer + (size_t)index * t->bytes;
}

static bool has_peers_data(Trial* t) {
  return holds_pattern(t->in, t->peer, 0, (size_t)t->blocks * t->bytes);
}

static void round_trip(const Trial* t, const void* out, void* in, int tag) {
  if (t->leads) MPI_Send(out, t->bytes, MPI_BYTE, t->peer, tag, t->comm);
  MPI_Recv(in, t->bytes, MPI_BYTE, t->peer, tag, t->comm, MPI_STATUS_IGNORE);
  if (!t->leads) MPI_Send(out, t->bytes, MPI_BYTE, t->peer, tag, t->comm);
}

static int two_ways(const Trial* t) { return 2 * t->blocks; }
static void latency_step(Trial* t) { round_trip(t, t->out, t->in, DATA_TAG); }

// A buffer that is only ever read settles in both cores' caches. One that was just written has to move.
static void echo_step(Trial* t) {
  round_trip(t, t->leads && t->steps == 0 ? t->out : t->in, t->in, DATA_TAG);
}
static bool has_echo(Trial* t) { return holds_pattern(t->in, 0, 0, t->bytes); }

static int post_window(Trial* t, MPI_Request* requests, bool sends) {
  for (int i = 0; i < t->blocks; i++) {
    if (sends)
      MPI_Isend(block(t->out, t, i), t->bytes, MPI_BYTE, t->peer, DATA_TAG, t->comm, &requests[i]);
    else
      MPI_Irecv(block(t->in, t, i), t->bytes, MPI_BYTE, t->peer, DATA_TAG, t->comm, &requests[i]);
  }
  return t->blocks;
}

// GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too short, unless it cannot see the value.
static MPI_Status* volatile no_statuses = MPI_STATUSES_IGNORE;

static int window_length(const Trial* t) { return t->blocks; }

static void stream_step(Trial* t) {
  MPI_Request requests[LONGEST_WINDOW];
  MPI_Waitall(post_window(t, requests, t->leads), requests, no_statuses);
  if (t->leads)
    MPI_Recv(NULL, 0, MPI_BYTE, t->peer, WINDOW_DONE_TAG, t->comm, MPI_STATUS_IGNORE);
  else
    MPI_Send(NULL, 0, MPI_BYTE, t->peer, WINDOW_DONE_TAG, t->comm);
}

static bool has_stream(Trial* t) { return t->leads || has_peers_data(t); }

static void two_way_step(Trial* t) {
  MPI_Request requests[2 * LONGEST_WINDOW];
  int count = post_window(t, requests, false);
  count += post_window(t, requests + count, true);
  MPI_Waitall(count, requests, no_statuses);
}

static int rank_before(const Trial* t) { return (t->rank + t->size - 1) % t->size; }

static void ring_step(Trial* t) {
  MPI_Sendrecv(t->out, t->bytes, MPI_BYTE, (t->rank + 1) % t->size, DATA_TAG, t->in, t->bytes, MPI_BYTE,
               rank_before(t), DATA_TAG, t->comm, MPI_STATUS_IGNORE);
}

static bool has_ring_data(Trial* t) { return holds_pattern(t->in, rank_before(t), 0, t->bytes); }

typedef struct {
  pthread_t thread;
  const Trial* trial;
  int index;
  long steps;
} Worker;

static void* work(void* argument) {
  const Worker* worker = argument;
  const Trial* t = worker->trial;
  use_gpu_in_this_thread();
  for (long i = 0; i < worker->steps; i++)
    round_trip(t, block(t->out, t, worker->index), block(t->in, t, worker->index), worker->index);
  return NULL;
}

static void run_threads(Trial* t, long steps) {
  Worker workers[MOST_THREADS];
  for (int i = 0; i < t->blocks; i++) {
    workers[i] = (Worker){.trial = t, .index = i, .steps = steps};
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) {
      fputs("weft bench: cannot start a thread; lower --threads\n", stderr);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  for (int i = 0; i < t->blocks; i++) pthread_join(workers[i].thread, NULL);
}

const Benchmark point_to_point_benchmarks[] = {
    {"latency", "p2p", "half a round trip", .step = latency_step, .finish = has_peers_data,
     .operations = two_ways, .team = FIRST_AND_LAST, .rate = BYTES_ONE_WAY, .has_bare_copy = true},
    {"echo", "p2p", "half a round trip that sends back the buffer just received", .step = echo_step,
     .finish = has_echo, .operations = two_ways, .team = FIRST_AND_LAST, .rate = BYTES_ONE_WAY,
     .has_bare_copy = true},
    {"bandwidth", "p2p", "windows of messages in one direction", .step = stream_step, .finish = has_stream,
     .operations = window_length, .team = FIRST_AND_LAST, .buffers = WINDOW_OF_BLOCKS, .rate = BYTES_ONE_WAY,
     .has_bare_copy = true},
    {"two_way_bandwidth", "p2p", "windows of messages in both directions at once", .step = two_way_step,
     .finish = has_peers_data, .operations = window_length, .team = FIRST_AND_LAST,
     .buffers = WINDOW_OF_BLOCKS, .rate = BYTES_BOTH_WAYS, .has_bare_copy = true},
    {"message_rate", "p2p", "windows of messages from the lower half of the ranks to the upper",
     .step = stream_step, .finish = has_stream, .operations = window_length, .team = ALL_PAIRS,
     .buffers = WINDOW_OF_BLOCKS, .rate = MESSAGES_OF_ALL_PAIRS, .has_bare_copy = true},
    {"ring", "p2p", "MPI_Sendrecv to the next rank", .step = ring_step, .finish = has_ring_data,
     .rate = BYTES_OF_ALL_RANKS, .has_bare_copy = true},
    {"thread_latency", "threads", "half a round trip, with several threads at it", .run = run_threads,
     .finish = has_peers_data, .operations = two_ways, .team = FIRST_AND_LAST, .buffers = BLOCK_PER_THREAD,
     .rate = BYTES_ONE_WAY, .needs_threads = true},
    {NULL}};
