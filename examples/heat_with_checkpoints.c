/* The plate of heat.c, computed by ranks that may die.
 *
 *     mpiexec --with-ft ulfm -n 4 ./heat_with_checkpoints [RANK]     RANK kills itself half-way
 *
 * At each checkpoint a rank keeps a copy of its band of rows and sends one to the next rank. After a death
 * the survivors share the rows out anew and go back to the last checkpoint that all have completed. The
 * run is lost only if two neighbours die before the next checkpoint. */
#include <math.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 256, COLUMNS = 256, STEPS = 2000, STEPS_PER_CHECKPOINT = 100, WIDTH = COLUMNS + 2 };
static const double PI = 3.14159265358979323846;
static const double DIFFUSION = 0.2;

typedef double Row[WIDTH];

/* The rows of the plate from `first` up to `end`. They start at rows[1], between two halo rows. */
typedef struct {
  int first, end;
  Row* rows;
} Band;

typedef struct {
  int step;
  Band own, neighbours;
} Checkpoint;

static MPI_Comm comm;
static int rank, size;

static Band new_band(int owner) {
  Band band = {ROWS * owner / size, ROWS * (owner + 1) / size, NULL};
  band.rows = calloc(band.end - band.first + 2, sizeof(Row));
  return band;
}

static int height(Band band) { return band.end - band.first; }

static double wave(int row, int column) {
  return sin(PI * row / (ROWS + 1)) * sin(PI * column / (COLUMNS + 1));
}

/* This and the next functions return 0 if a call has failed. */
static int step(Band* band, Band* spare) {
  Row* now = band->rows;
  const int rows = height(*band), above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
            below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  if (MPI_Sendrecv(now[1], WIDTH, MPI_DOUBLE, above, 0, now[rows + 1], WIDTH, MPI_DOUBLE, below, 0, comm,
                   MPI_STATUS_IGNORE) != MPI_SUCCESS ||
      MPI_Sendrecv(now[rows], WIDTH, MPI_DOUBLE, below, 0, now[0], WIDTH, MPI_DOUBLE, above, 0, comm,
                   MPI_STATUS_IGNORE) != MPI_SUCCESS)
    return 0;
  for (int i = 1; i <= rows; i++)
    for (int j = 1; j <= COLUMNS; j++)
      spare->rows[i][j] = now[i][j] + DIFFUSION * (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] +
                                                   now[i][j + 1] - 4 * now[i][j]);
  band->rows = spare->rows;
  spare->rows = now;
  return 1;
}

/* Revoking frees the ranks that wait for this one. The agreement then gives all the same answer. */
static int all_succeeded(int succeeded) {
  if (!succeeded) MPIX_Comm_revoke(comm);
  return MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded;
}

/* The old checkpoint stays until all ranks have the new one. */
static int save(Checkpoint* saved, Band band, int steps_done, int succeeded) {
  const int before = (rank + size - 1) % size, next = (rank + 1) % size;
  Checkpoint fresh = {steps_done, new_band(rank), new_band(before)};
  memcpy(fresh.own.rows[1], band.rows[1], height(band) * sizeof(Row));
  succeeded =
      all_succeeded(succeeded && MPI_Sendrecv(band.rows[1], height(band) * WIDTH, MPI_DOUBLE, next, 1,
                                              fresh.neighbours.rows[1], height(fresh.neighbours) * WIDTH,
                                              MPI_DOUBLE, before, 1, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  const Checkpoint outdated = succeeded ? *saved : fresh;
  if (succeeded) *saved = fresh;
  free(outdated.own.rows);
  free(outdated.neighbours.rows);
  return succeeded;
}

/* Each row of the checkpoint goes from the last survivor that has it to the rank that now owns it. */
static int restore(Band band, const Checkpoint* saved) {
  if (saved->step == 0) {
    for (int i = 1; i <= height(band); i++)
      for (int j = 1; j <= COLUMNS; j++) band.rows[i][j] = wave(band.first + i, j);
    return 1;
  }
  int holder[ROWS];
  Row* kept[ROWS] = {NULL};
  for (int copy = 0; copy < 2; copy++) {
    const Band from = copy ? saved->own : saved->neighbours;
    for (int row = from.first; row < from.end; row++) kept[row] = &from.rows[1 + row - from.first];
  }
  for (int row = 0; row < ROWS; row++) holder[row] = kept[row] ? rank : -1;
  if (MPI_Allreduce(MPI_IN_PLACE, holder, ROWS, MPI_INT, MPI_MAX, comm) != MPI_SUCCESS) return 0;

  for (int row = 0, owner = 0; row < ROWS; row++) {
    if (holder[row] < 0) {
      fprintf(stderr, "heat: both copies of row %d are lost\n", row);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    while (row >= ROWS * (owner + 1) / size) owner++;
    if (MPI_Sendrecv(kept[row], kept[row] ? WIDTH : 0, MPI_DOUBLE,
                     holder[row] == rank ? owner : MPI_PROC_NULL, 2,
                     band.rows[owner == rank ? 1 + row - band.first : 0], WIDTH, MPI_DOUBLE,
                     owner == rank ? holder[row] : MPI_PROC_NULL, 2, comm, MPI_STATUS_IGNORE) != MPI_SUCCESS)
      return 0;
  }
  return 1;
}

static int find_error(Band band, double* error) {
  const double shrunk = pow(1 - 2 * DIFFUSION * (2 - cos(PI / (ROWS + 1)) - cos(PI / (COLUMNS + 1))), STEPS);
  *error = 0;
  for (int i = 1; i <= height(band); i++)
    for (int j = 1; j <= COLUMNS; j++)
      *error += fabs(band.rows[i][j] - shrunk * wave(band.first + i, j)) / (ROWS * COLUMNS);
  return MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS;
}

/* Runs from the checkpoint to the end, or to the next death. Returns the same on all ranks. */
static int run(Checkpoint* saved, int is_victim, double* error) {
  Band band = new_band(rank), spare = new_band(rank);
  int succeeded = restore(band, saved);
  for (int done = saved->step; (succeeded = save(saved, band, done, succeeded)) && done < STEPS;)
    for (int i = 0; i < STEPS_PER_CHECKPOINT && succeeded; i++) {
      succeeded = step(&band, &spare);
      if (++done == (STEPS + STEPS_PER_CHECKPOINT) / 2 && is_victim) raise(SIGKILL);
    }
  succeeded = succeeded && all_succeeded(find_error(band, error));
  free(band.rows);
  free(spare.rows);
  return succeeded;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > ROWS) {
    if (rank == 0) fprintf(stderr, "heat: %d ranks are more than the plate's %d rows\n", size, ROWS);
    MPI_Finalize();
    return 2;
  }

  const int is_victim = argc > 1 && atoi(argv[1]) == rank;
  Checkpoint saved = {0};
  double error = 0;
  for (comm = MPI_COMM_WORLD; !run(&saved, is_victim, &error);) {
    MPI_Comm broken = comm;
    MPIX_Comm_shrink(broken, &comm);
    if (broken != MPI_COMM_WORLD) MPI_Comm_free(&broken);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank == 0) printf("heat: %d ranks go on from step %d\n", size, saved.step);
  }

  const int is_right = error < 1e-11;
  if (rank == 0)
    printf("heat: %d x %d cells, %d steps, finished on %d ranks; mean error %.1e: %s\n", ROWS, COLUMNS, STEPS,
           size, error, is_right ? "correct" : "WRONG");
  free(saved.own.rows);
  free(saved.neighbours.rows);
  MPI_Finalize();
  return !is_right;
}
