/* Faults for `mpiexec --check`, on two or three ranks: `misuse CASE`. A report must name each line that is
 * marked "named". */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size;
static int ints[64], more_ints[64];
static MPI_Request requests[2];
static MPI_Win win;

static void* zeros(size_t bytes) { return calloc(bytes, 1); }

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
  MPI_Datatype pair;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &pair);
  MPI_Type_commit(&pair);
  return pair;
}

static MPI_Datatype every_second(int count) {
  MPI_Datatype type;
  MPI_Type_vector(count, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

static void open_window(void) { MPI_Win_create(more_ints, sizeof more_ints, 4, MPI_INFO_NULL, WORLD, &win); }

static void message_type(void) {
  if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 0, WORLD);                                       /* named */
  if (rank == 1) MPI_Recv(zeros(99), 8, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* named */
}

static void buffered_struct(void) {
  MPI_Datatype type = rank == 0 ? pair_of(MPI_INT, MPI_DOUBLE) : pair_of(MPI_DOUBLE, MPI_INT);
  MPI_Message message;
  MPI_Buffer_attach(zeros(1000), 1000);
  if (rank == 0) MPI_Bsend(zeros(99), 2, type, 1, 0, WORLD); /* named */
  if (rank == 1) MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
  if (rank == 1) MPI_Mrecv(zeros(99), 2, type, &message, IGNORE); /* named */
}

static void persistent_sign(void) {
  if (rank == 0) MPI_Send_init(zeros(8), 2, MPI_UNSIGNED, 1, 0, WORLD, requests); /* named */
  if (rank == 1) MPI_Recv_init(ints, 2, MPI_INT, 0, 0, WORLD, requests);          /* named */
  if (rank < 2) MPI_Start(requests), MPI_Wait(requests, IGNORE), MPI_Request_free(requests);
}

static void reduction_type(void) {
  if (rank == 1)
    MPI_Allreduce(MPI_IN_PLACE, zeros(16), 4, MPI_FLOAT, MPI_SUM, WORLD); /* named */
  else
    MPI_Allreduce(MPI_IN_PLACE, ints, 4, MPI_INT, MPI_SUM, WORLD); /* named */
}

static void nonblocking_block(void) {
  int counts[] = {2, 2, 2}, offsets[] = {0, 2, 4};
  int own = rank == 1 ? 1 : 2;
  MPI_Igatherv(ints, own, MPI_INT, more_ints, counts, offsets, MPI_INT, 0, WORLD, requests); /* named */
  MPI_Wait(requests, IGNORE);
}

static void neighbor_type(void) {
  MPI_Comm line;
  MPI_Datatype type = rank == 0 ? MPI_FLOAT : MPI_INT;
  MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
  MPI_Neighbor_alltoall(zeros(8), 1, type, zeros(8), 1, type, line); /* named */
}

static void other_root(void) { MPI_Bcast(ints, 1, MPI_INT, rank == 1, WORLD); /* named */ }

static void changed_send(void) {
  MPI_Datatype type = every_second(4);
  MPI_Isend(ints, 1, type, rank, 0, WORLD, requests); /* named */
  ints[6] = 1;
  MPI_Recv(more_ints, 4, MPI_INT, rank, 0, WORLD, IGNORE);
  MPI_Wait(requests, IGNORE); /* named */
}

static void changed_receive(void) {
  MPI_Irecv(ints, 4, MPI_INT, rank, 0, WORLD, requests); /* named */
  ints[1] = 1;
  MPI_Send(more_ints, 4, MPI_INT, rank, 0, WORLD);
}

static void overlapping_receives(void) {
  MPI_Irecv(ints, 1, every_second(4), rank, 0, WORLD, requests); /* named */
  MPI_Irecv(ints + 5, 2, MPI_INT, rank, 1, WORLD, requests + 1); /* named */
}

static void overlapping_blocks(void) {
  int counts[] = {2, 2, 2}, offsets[] = {0, 1, 4};
  MPI_Allgatherv(ints, 2, MPI_INT, more_ints, counts, offsets, MPI_INT, WORLD); /* named */
}

static void overlapping_type(void) {
  MPI_Datatype type;
  MPI_Type_create_indexed_block(2, 2, (int[]){0, 1}, MPI_INT, &type);
  MPI_Type_commit(&type);
  MPI_Irecv(ints, 1, type, rank, 0, WORLD, requests); /* named */
}

static void broadcast(void* data, int count) { MPI_Bcast(data, count, MPI_INT, 0, WORLD); }

static void short_local(void) {
  int few[4] = {0};
  broadcast(few + 1, 4);
}

static void short_static(void) { MPI_Bcast(ints, 65, MPI_INT, 0, WORLD); /* named */ }
static void short_block(void) { broadcast(zeros(400), 200); }
static void short_mapped_block(void) { broadcast(zeros(4 << 20), 2 << 20); }

static void freed_block(void) {
  void* volatile block = zeros(600);
  broadcast(ints, 1);
  free(block);
  broadcast(block, 1);
}

__attribute__((noinline)) static void local_type(void) {
  struct {
    double mass;
    int id;
  } particle = {0};
  MPI_Bcast(&particle, 1, pair_of(MPI_DOUBLE, MPI_FLOAT), 0, WORLD); /* named */
}

static void static_type(void) { MPI_Bcast(ints, 2, MPI_DOUBLE, 0, WORLD); /* named */ }

static void both_send_first(void) {
  if (rank < 2) MPI_Send(ints, 1, MPI_INT, 1 - rank, 0, WORLD); /* named */
  if (rank < 2) MPI_Recv(ints, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}

static void synchronous_sends(void) {
  if (rank == 0) MPI_Ssend(ints, 1, MPI_INT, 1, 0, WORLD);   /* named */
#if MPI_VERSION >= 4                                         /* Open MPI's header has no large counts */
  if (rank == 1) MPI_Ssend_c(ints, 1, MPI_INT, 0, 0, WORLD); /* named */
#endif
}

static void root_runs_ahead(void) {
  if (rank == 1) MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* named */
  MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);                          /* named */
  if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
}

static void target_type(void) {
  open_window();
  MPI_Win_fence(0, win);
  MPI_Put(ints, 2, MPI_INT, 0, 0, 2, MPI_FLOAT, win); /* named */
}

static void two_origins(void) {
  open_window();
  MPI_Win_fence(0, win);
  if (rank == 1) MPI_Put(ints, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* named */
  if (rank == 2) MPI_Get(ints, 4, MPI_INT, 0, 3, 4, MPI_INT, win); /* named */
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
}

static void no_flush(void) {
  open_window();
  MPI_Win_lock_all(0, win);
  MPI_Put(ints, 1, MPI_INT, 0, 2 + rank, 1, MPI_INT, win);     /* named */
  MPI_Get(ints + 1, 1, MPI_INT, 0, 2 + rank, 1, MPI_INT, win); /* named */
}

static void changed_fetch(void) {
  open_window();
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
  if (rank == 1) MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* named */
  ints[0] = 5;
  MPI_Win_unlock(0, win); /* named */
}

static void false_no_put(void) {
  open_window();
  MPI_Win_fence(MPI_MODE_NOPUT, win);                              /* named */
  if (rank == 1) MPI_Put(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* named */
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
}

static void false_no_precede(void) {
  open_window();
  MPI_Win_fence(0, win);
  if (rank == 1) MPI_Put(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* named */
  MPI_Win_fence(MPI_MODE_NOPRECEDE, win);                          /* named */
}

static void false_no_store(void) {
  open_window();
  MPI_Win_fence(MPI_MODE_NOPUT, win); /* named */
  more_ints[9] = 1;
  MPI_Win_fence(MPI_MODE_NOSTORE, win); /* named */
}

static void lone_no_succeed(void) {
  open_window();
  MPI_Win_fence(rank == 1 ? MPI_MODE_NOSUCCEED : 0, win); /* named */
  MPI_Win_free(&win);
}

static void freed_window(void) {
  void* volatile block = zeros(4 << 20);
  MPI_Win_create(block, 4000, 1, MPI_INFO_NULL, WORLD, &win); /* named */
  free(block);
  MPI_Win_free(&win); /* named */
}

__attribute__((noinline)) static void expose_local(void) {
  int local[100];
  MPI_Win_create(local, sizeof local, 1, MPI_INFO_NULL, WORLD, &win);
}

static void returned_window(void) {
  expose_local();
  MPI_Win_free(&win); /* named */
}

static void forgotten_request(void) { MPI_Irecv(ints, 1, MPI_INT, 0, 0, WORLD, requests); /* named */ }

static void leaked_objects(void) {
  MPI_Comm copy;
  MPI_Group group;
  MPI_Comm_dup(WORLD, &copy);                 /* named */
  if (rank > 0) MPI_Comm_group(copy, &group); /* named */
  if (rank == 0) MPI_Comm_free(&copy);
}

static void* call_from_thread(void* unused) {
  MPI_Barrier(MPI_COMM_SELF);
  return unused;
}

static void second_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_from_thread, NULL);
  pthread_join(thread, NULL);
}

/* No rank answers, so the thread stays in this call. */
static void* receive_in_thread(void* unused) {
  MPI_Recv(ints, 1, MPI_INT, 1, 0, WORLD, IGNORE);
  return unused;
}

static void two_threads_at_once(void) {
  pthread_t thread;
  if (rank != 0) return;
  pthread_create(&thread, NULL, receive_in_thread, NULL);
  for (;;) MPI_Comm_size(WORLD, &size);
}

#define CASE(name) \
  if (strcmp(argv[1], #name) == 0) name()

int main(int argc, char** argv) {
  int level = strcmp(argv[1], "two_threads_at_once") == 0 ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED;
  MPI_Init_thread(&argc, &argv, level, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  CASE(message_type);
  CASE(buffered_struct);
  CASE(persistent_sign);
  CASE(reduction_type);
  CASE(nonblocking_block);
  CASE(neighbor_type);
  CASE(other_root);
  CASE(changed_send);
  CASE(changed_receive);
  CASE(overlapping_receives);
  CASE(overlapping_blocks);
  CASE(overlapping_type);
  CASE(short_local);
  CASE(short_static);
  CASE(short_block);
  CASE(short_mapped_block);
  CASE(freed_block);
  CASE(local_type);
  CASE(static_type);
  CASE(both_send_first);
  CASE(synchronous_sends);
  CASE(root_runs_ahead);
  CASE(target_type);
  CASE(two_origins);
  CASE(no_flush);
  CASE(changed_fetch);
  CASE(false_no_put);
  CASE(false_no_precede);
  CASE(false_no_store);
  CASE(lone_no_succeed);
  CASE(freed_window);
  CASE(returned_window);
  CASE(forgotten_request);
  CASE(leaked_objects);
  CASE(second_thread);
  CASE(two_threads_at_once);
  return MPI_Finalize();
}
