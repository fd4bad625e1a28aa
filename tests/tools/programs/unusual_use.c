/* Correct uses of MPI that look like the faults of misuse.c. `mpiexec --check` must be silent. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, next, previous;

static void exchange(void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                     MPI_Datatype in_type) {
  MPI_Sendrecv(out, out_count, out_type, next, 0, in, in_count, in_type, previous, 0, WORLD, IGNORE);
}

static void matching_signatures(void) {
  struct {
    double value;
    int index;
  } pairs[3] = {0};
  int out[8] = {0}, in[8], position = 0;
  double first = 0;
  char packed[64];
  exchange(out, 3, MPI_INT, in, 4, MPI_2INT);
  exchange(out, 8, MPI_INT32_T, in, sizeof in, MPI_BYTE);
  exchange(&first, 1, MPI_DOUBLE, pairs, 3, MPI_DOUBLE_INT);
  exchange(NULL, 0, MPI_FLOAT, in, 8, MPI_INT);
  MPI_Pack(out, 8, MPI_INT, packed, sizeof packed, &position, WORLD);
  exchange(packed, position, MPI_PACKED, in, 8, MPI_INT);
  MPI_Bcast(in, rank == 0 ? 4 : 8, rank == 0 ? MPI_2INT : MPI_INT, 0, WORLD);
}

static void type_across_variables(void) {
  double low = 0, high = 1;
  int steps = 2;
  MPI_Aint places[3];
  MPI_Datatype type;
  MPI_Get_address(&low, places);
  MPI_Get_address(&high, places + 1);
  MPI_Get_address(&steps, places + 2);
  for (int i = 2; i >= 0; --i) places[i] -= places[0];
  MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_DOUBLE, MPI_INT},
                         &type);
  MPI_Type_commit(&type);
  MPI_Bcast(&low, 1, type, 0, WORLD);
  MPI_Type_free(&type);
}

static void interleaved_columns(void) {
  int grid[4][4] = {0};
  MPI_Datatype column;
  MPI_Request requests[4];
  MPI_Type_vector(4, 1, 4, MPI_INT, &column);
  MPI_Type_commit(&column);
  MPI_Irecv(&grid[0][0], 1, column, previous, 0, WORLD, requests);
  MPI_Irecv(&grid[0][3], 1, column, next, 1, WORLD, requests + 1);
  MPI_Isend(&grid[0][1], 1, column, next, 0, WORLD, requests + 2);
  MPI_Isend(&grid[0][1], 1, column, previous, 1, WORLD, requests + 3);
  MPI_Type_free(&column);
  grid[2][2] = 7;
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void buffers_that_do_not_count(void) {
  int one = 1;
  MPI_Send(&one, 1000, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD);
  MPI_Recv(&one, 1000, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, IGNORE);
  MPI_Reduce(rank == 0 ? MPI_IN_PLACE : &one, &one, 1, MPI_INT, MPI_SUM, 0, WORLD);
  int* all = malloc(size * sizeof *all);
  MPI_Gather(&one, 1, MPI_INT, rank == 0 ? all : &one, 1, MPI_INT, 0, WORLD);
  free(all);
}

static void reuse_after_completion(void) {
  int out = 0, in = 0, is_done = 0;
  MPI_Request send, receive;
  MPI_Send_init(&out, 1, MPI_INT, next, 0, WORLD, &send);
  for (out = 0; out < 3; ++out) {
    MPI_Start(&send);
    MPI_Irecv(&in, 1, MPI_INT, previous, 0, WORLD, &receive);
    for (is_done = 0; !is_done;) MPI_Request_get_status(receive, &is_done, IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &in, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Wait(&receive, IGNORE);
    MPI_Wait(&send, IGNORE);
  }
  MPI_Request_free(&send);
}

/* An optimising compiler gives the two arrays one place. */
static void shared_stack_slot(void) {
  for (int turn = 0; turn < 2; ++turn) {
    if (turn == rank / size) {
      int few[40] = {0};
      MPI_Bcast(few, 40, MPI_INT, 0, WORLD);
    } else {
      double many[400] = {0};
      MPI_Bcast(many, 400, MPI_DOUBLE, 0, WORLD);
    }
  }
}

/* An optimising compiler gives the literal, which has no debug information, the place of the array. */
__attribute__((noinline)) static void literal_in_stack_slot(void) {
  int few[40];
  if (size > 0) {
    MPI_Bcast((double[400]){0}, 400, MPI_DOUBLE, 0, WORLD);
  }
  for (int i = 0; i < 40; ++i) few[i] = i;
  MPI_Bcast(few, 40, MPI_INT, 0, WORLD);
}

/* The collective fails at once, although the other ranks never make it. */
static void revoked_on_one_rank(void) {
#ifdef OPEN_MPI
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  if (rank == 0) MPIX_Comm_revoke(comm);
  if (rank == 0 && MPI_Barrier(comm) == MPI_SUCCESS) MPI_Abort(WORLD, 2);
  MPI_Barrier(WORLD);
  MPI_Comm_free(&comm);
#endif
}

static void data_like_malloc_headers(void) {
  int64_t* words = malloc(800);
  for (int i = 0; i < 100; ++i) words[i] = 33;
  MPI_Bcast(words + 2, 90, MPI_INT64_T, 0, WORLD);
  MPI_Bcast(words, 50, MPI_FLOAT, 0, WORLD);
  free(words);
}

static void ordered_accesses(void) {
  int memory[64] = {0}, value = 1, fetched[2];
  MPI_Win win;
  MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, WORLD, &win);
  MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
  for (int epoch = 0; epoch < 4; ++epoch) {
    MPI_Put(&value, 1, MPI_INT, 0, 2 + (rank + epoch) % size, 1, MPI_INT, win);
    MPI_Accumulate(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Get(fetched, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
    MPI_Win_fence(epoch == 3 ? MPI_MODE_NOSUCCEED : 0, win);
    ++value;
  }
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
  MPI_Put(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
  MPI_Win_flush(0, win);
  MPI_Fetch_and_op(&value, fetched, MPI_INT, 0, 1, MPI_SUM, win);
  MPI_Fetch_and_op(NULL, fetched + 1, MPI_INT, 0, 1, MPI_NO_OP, win);
  MPI_Win_unlock(0, win);
  MPI_Win_free(&win);
}

static int free_copy(MPI_Comm comm, int key, void* copy, void* unused) {
  (void)comm, (void)key, (void)unused;
  return MPI_Comm_free(copy);
}

static void freed_in_finalize(void) {
  static MPI_Comm copy;
  MPI_Datatype kept;
  int key;
  MPI_Type_create_f90_real(6, 30, &kept);
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_copy, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, &copy);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  matching_signatures();
  type_across_variables();
  interleaved_columns();
  buffers_that_do_not_count();
  reuse_after_completion();
  shared_stack_slot();
  literal_in_stack_slot();
  revoked_on_one_rank();
  data_like_malloc_headers();
  ordered_accesses();
  freed_in_finalize();
  MPI_Finalize();
  if (rank == 0) puts("done");
  return 0;
}
