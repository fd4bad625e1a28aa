// The size is that of the block which one rank has for, or gets from, one other. The root goes round.
#include <stdlib.h>

#include "benchmark.h"
#include "data.h"

enum { BLOCKING, NONBLOCKING };

#define CALL(blocking, nonblocking, ...)        \
  do {                                          \
    if (t->benchmark->variant == BLOCKING) {    \
      MPI_##blocking(__VA_ARGS__);              \
    } else {                                    \
      MPI_Request request;                      \
      MPI_##nonblocking(__VA_ARGS__, &request); \
      MPI_Wait(&request, MPI_STATUS_IGNORE);    \
    }                                           \
  } while (0)

// Arguments for the v and w forms, with an entry for each block. The program runs one trial at a time.
static int *counts, *offsets;
static MPI_Datatype* types;
static MPI_Aint wide_offsets[2];
static MPI_Comm ring;
static int neighbors[2], neighbor_count;

static void lay_out(Trial* t, int count) {
  counts = realloc(counts, t->blocks * sizeof *counts);
  offsets = realloc(offsets, t->blocks * sizeof *offsets);
  types = realloc(types, t->blocks * sizeof *types);
  for (int i = 0; i < t->blocks; i++) {
    counts[i] = count;
    offsets[i] = i * count;
    types[i] = MPI_BYTE;
  }
}

static int root(const Trial* t) { return (int)(t->steps % t->size); }
static bool has_been_root(const Trial* t) { return t->steps > t->rank; }
static int last_root(const Trial* t) { return (int)((t->steps - 1) % t->size); }
static int doubles(const Trial* t) { return t->bytes / (int)sizeof(double); }
static size_t own_offset(const Trial* t) { return (size_t)t->rank * t->bytes; }

static void prepare_blocks(Trial* t) { lay_out(t, t->bytes); }

static void prepare_bcast(Trial* t) {
  if (t->rank == 0) fill_pattern(t->in, 0, t->bytes);
}

static void prepare_sums(Trial* t) {
  lay_out(t, doubles(t));
  fill_numbers(t->out, t->rank, (size_t)t->blocks * t->bytes);
}

static void prepare_ring(Trial* t) {
  static const int weights[2] = {1, 1};
  prepare_blocks(t);
  wide_offsets[1] = t->bytes;
  neighbors[0] = (t->rank + t->size - 1) % t->size;
  neighbors[1] = (t->rank + 1) % t->size;
  neighbor_count = t->size == 2 ? 1 : 2;
  MPI_Dist_graph_create_adjacent(t->comm, neighbor_count, neighbors, weights, neighbor_count, neighbors,
                                 weights, MPI_INFO_NULL, 0, &ring);
}

static void barrier(Trial* t) { CALL(Barrier, Ibarrier, t->comm); }
static void bcast(Trial* t) { CALL(Bcast, Ibcast, t->in, t->bytes, MPI_BYTE, root(t), t->comm); }

#define BLOCK(buffer) buffer, t->bytes, MPI_BYTE
#define BLOCKS(buffer) buffer, counts, offsets, MPI_BYTE
static void gather(Trial* t) { CALL(Gather, Igather, BLOCK(t->out), BLOCK(t->in), root(t), t->comm); }
static void gatherv(Trial* t) { CALL(Gatherv, Igatherv, BLOCK(t->out), BLOCKS(t->in), root(t), t->comm); }
static void scatter(Trial* t) { CALL(Scatter, Iscatter, BLOCK(t->out), BLOCK(t->in), root(t), t->comm); }
static void scatterv(Trial* t) { CALL(Scatterv, Iscatterv, BLOCKS(t->out), BLOCK(t->in), root(t), t->comm); }
static void allgather(Trial* t) { CALL(Allgather, Iallgather, BLOCK(t->out), BLOCK(t->in), t->comm); }
static void allgatherv(Trial* t) { CALL(Allgatherv, Iallgatherv, BLOCK(t->out), BLOCKS(t->in), t->comm); }
static void alltoall(Trial* t) { CALL(Alltoall, Ialltoall, BLOCK(t->out), BLOCK(t->in), t->comm); }
static void alltoallv(Trial* t) { CALL(Alltoallv, Ialltoallv, BLOCKS(t->out), BLOCKS(t->in), t->comm); }
static void alltoallw(Trial* t) {
  CALL(Alltoallw, Ialltoallw, t->out, counts, offsets, types, t->in, counts, offsets, types, t->comm);
}

#define SUM(count) t->out, t->in, count, MPI_DOUBLE, MPI_SUM
static void reduce(Trial* t) { CALL(Reduce, Ireduce, SUM(doubles(t)), root(t), t->comm); }
static void allreduce(Trial* t) { CALL(Allreduce, Iallreduce, SUM(doubles(t)), t->comm); }
static void reduce_scatter(Trial* t) { CALL(Reduce_scatter, Ireduce_scatter, SUM(counts), t->comm); }
static void reduce_scatter_block(Trial* t) {
  CALL(Reduce_scatter_block, Ireduce_scatter_block, SUM(doubles(t)), t->comm);
}
static void scan(Trial* t) { CALL(Scan, Iscan, SUM(doubles(t)), t->comm); }
static void exscan(Trial* t) { CALL(Exscan, Iexscan, SUM(doubles(t)), t->comm); }

static void neighbor_allgather(Trial* t) {
  CALL(Neighbor_allgather, Ineighbor_allgather, BLOCK(t->out), BLOCK(t->in), ring);
}
static void neighbor_allgatherv(Trial* t) {
  CALL(Neighbor_allgatherv, Ineighbor_allgatherv, BLOCK(t->out), BLOCKS(t->in), ring);
}
static void neighbor_alltoall(Trial* t) {
  CALL(Neighbor_alltoall, Ineighbor_alltoall, BLOCK(t->out), BLOCK(t->in), ring);
}
static void neighbor_alltoallv(Trial* t) {
  CALL(Neighbor_alltoallv, Ineighbor_alltoallv, BLOCKS(t->out), BLOCKS(t->in), ring);
}
static void neighbor_alltoallw(Trial* t) {
  CALL(Neighbor_alltoallw, Ineighbor_alltoallw, t->out, counts, wide_offsets, types, t->in, counts,
       wide_offsets, types, ring);
}

static bool has_from_each(const Trial* t, size_t from) {
  for (int rank = 0; rank < t->size; rank++)
    if (!holds_pattern(t->in + offsets[rank], rank, from, t->bytes)) return false;
  return true;
}

static bool has_from_neighbors(const Trial* t, bool own_block) {
  MPI_Comm_free(&ring);
  for (int i = 0; i < neighbor_count; i++) {
    const int from = own_block ? offsets[neighbor_count - 1 - i] : 0;  // this rank is right of its left one
    if (!holds_pattern(t->in + offsets[i], neighbors[i], from, t->bytes)) return false;
  }
  return true;
}

static bool is_broadcast(Trial* t) { return holds_pattern(t->in, 0, 0, t->bytes); }
static bool is_gathered(Trial* t) { return !has_been_root(t) || has_from_each(t, 0); }
static bool is_scattered(Trial* t) { return holds_pattern(t->in, last_root(t), own_offset(t), t->bytes); }
static bool is_allgathered(Trial* t) { return has_from_each(t, 0); }
static bool is_exchanged(Trial* t) { return has_from_each(t, own_offset(t)); }
static bool is_summed(Trial* t) { return holds_sums(t->in, t->size, 1, 0, t->bytes); }
static bool is_summed_at_root(Trial* t) { return t->rank != last_root(t) || is_summed(t); }
static bool has_own_sums(Trial* t) { return holds_sums(t->in, t->size, 1, own_offset(t), t->bytes); }
static bool is_scanned(Trial* t) { return holds_sums(t->in, t->rank + 1, 1, 0, t->bytes); }
static bool is_exscanned(Trial* t) { return t->rank == 0 || holds_sums(t->in, t->rank, 1, 0, t->bytes); }
static bool is_gathered_on_ring(Trial* t) { return has_from_neighbors(t, false); }
static bool is_exchanged_on_ring(Trial* t) { return has_from_neighbors(t, true); }

#define BOTH_FORMS(call, summary, ...)                                                   \
  {#call, "coll", summary, .step = call, .variant = BLOCKING, __VA_ARGS__}, {            \
    "i" #call, "nonblocking", summary, .step = call, .variant = NONBLOCKING, __VA_ARGS__ \
  }
#define MOVES(call, summary, ...) \
  BOTH_FORMS(call, summary, .prepare = prepare_blocks, .buffers = BLOCK_PER_RANK, .finish = __VA_ARGS__)
#define SUMS(call, summary, check, ...)                                                       \
  BOTH_FORMS(call, summary, .prepare = prepare_sums, .finish = check, .unit = sizeof(double), \
             .buffers = __VA_ARGS__)
#define ON_RING(call, summary, check) \
  BOTH_FORMS(call, summary, .prepare = prepare_ring, .finish = check, .buffers = TWO_BLOCKS)

const Benchmark collective_benchmarks[] = {
    BOTH_FORMS(barrier, "no data", .has_one_size = true),
    BOTH_FORMS(bcast, "one block from the root to all", .prepare = prepare_bcast, .finish = is_broadcast,
               .has_root = true),
    MOVES(gather, "a block from each rank to the root", is_gathered, .has_root = true),
    MOVES(gatherv, "a block from each rank to the root", is_gathered, .has_root = true),
    MOVES(scatter, "a block from the root to each rank", is_scattered, .has_root = true),
    MOVES(scatterv, "a block from the root to each rank", is_scattered, .has_root = true),
    MOVES(allgather, "a block from each rank to all", is_allgathered),
    MOVES(allgatherv, "a block from each rank to all", is_allgathered),
    MOVES(alltoall, "a block from each rank to each", is_exchanged),
    MOVES(alltoallv, "a block from each rank to each", is_exchanged),
    MOVES(alltoallw, "a block from each rank to each", is_exchanged),
    SUMS(reduce, "a sum of doubles at the root", is_summed_at_root, ONE_BLOCK, .has_root = true),
    SUMS(allreduce, "a sum of doubles at every rank", is_summed, ONE_BLOCK),
    SUMS(reduce_scatter, "a sum of doubles, a block of it at each rank", has_own_sums, BLOCK_PER_RANK),
    SUMS(reduce_scatter_block, "a sum of doubles, a block of it at each rank", has_own_sums, BLOCK_PER_RANK),
    SUMS(scan, "a sum of doubles up to each rank", is_scanned, ONE_BLOCK),
    SUMS(exscan, "a sum of doubles below each rank", is_exscanned, ONE_BLOCK),
    ON_RING(neighbor_allgather, "one block to both neighbours on a ring", is_gathered_on_ring),
    ON_RING(neighbor_allgatherv, "one block to both neighbours on a ring", is_gathered_on_ring),
    ON_RING(neighbor_alltoall, "a block to each neighbour on a ring", is_exchanged_on_ring),
    ON_RING(neighbor_alltoallv, "a block to each neighbour on a ring", is_exchanged_on_ring),
    ON_RING(neighbor_alltoallw, "a block to each neighbour on a ring", is_exchanged_on_ring),
    {NULL}};
