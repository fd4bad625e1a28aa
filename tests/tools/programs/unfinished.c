/* Programs that leave something undone.
 *
 *   unfinished CASE */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (strcmp(argv[1], name) == 0)
enum { large = 4 << 20 };

/* Rank 0 exits, after it has sent if `sends`. */
static int receive_in_session(int sends) {
  int rank, word = 0;
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &rank);
  if (rank == 0 && sends) MPI_Send(&word, 1, MPI_INT, 1, 0, comm);
  if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, 0, comm, IGNORE);
  return MPI_Session_finalize(&session);
}

static void* keep_busy(void* unused) {
  while (usleep(10000) == 0) continue;
  return unused;
}

/* Rank 0 skips its send, and has a thread that is not idle. */
static int finalize_beside_thread(void) {
  int rank, provided;
  pthread_t thread;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(WORLD, &rank);
  if (rank == 0) pthread_create(&thread, NULL, keep_busy, NULL);
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
  return MPI_Finalize();
}

int main(int argc, char** argv) {
  if (IS("exited") || IS("sent_and_exited")) return receive_in_session(IS("sent_and_exited"));
  if (IS("busy_thread")) return finalize_beside_thread();
  int rank;
  MPI_Request request;
  char* data = mmap(NULL, large, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  if (IS("partition") && rank < 2) {
    if (rank == 0) MPI_Psend_init(data, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    if (rank == 1) MPI_Precv_init(data, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0) MPI_Pready(0, request);
    MPI_Wait(&request, IGNORE);
  }
  if (IS("all_fail")) MPI_Send(data, -1, MPI_INT, 0, 0, WORLD); /* fails */
  if (IS("messages") && rank == 0)
    for (int to = 1; to < 4; to++) MPI_Send(data, 1, MPI_INT, to, 5, WORLD);
  if (IS("receives")) MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, &request); /* posts */
  if (IS("freed_receive")) {
    if (rank == 1) MPI_Irecv(data, large, MPI_CHAR, 0, 0, WORLD, &request), munmap(data, large);
    MPI_Barrier(WORLD);
    if (rank == 0) getchar(), MPI_Send(data, large, MPI_CHAR, 1, 0, WORLD);
    if (rank == 1) puts("finalizes");
  }
  if ((IS("send") || IS("freed_send")) && rank == 1) {
    MPI_Isend(data, large, MPI_CHAR, 0, 0, WORLD, &request); /* sends */
    if (IS("freed_send")) munmap(data, large);
  }
  if (IS("nothing")) {
    MPI_Recv_init(data, 1, MPI_INT, rank, 7, WORLD, &request);
    MPI_Start(&request);
    MPI_Send(data + 8, 1, MPI_INT, rank, 7, WORLD);
    MPI_Wait(&request, IGNORE);
  }
  return MPI_Finalize();
}
