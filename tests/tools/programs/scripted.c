/* Runs a script of MPI calls that random_programs.py has made.
 *
 *   scripted [--threads] SCRIPT...
 *
 * There is a script for each of the first ranks. The others only compute, for an hour, and then say so. A
 * step is "CALL,COMMUNICATOR,PEER,TAG,AMOUNT", and steps have spaces between them.
 *
 * With --threads, a new thread waits for each request while the script goes on, and another is idle for ever.
 * The TAG of a sleep then says how the script's thread is blocked and woken. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { most_requests = 256 };

enum {
  by_sleep,
  by_timed_wait,
  by_thread,
  by_alarm,
  by_posix_timer,
  by_child_signal,
  by_shared_memory,
  by_pipe
};
static int has_threads;
static sem_t woken, completed;

static void take(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) continue;
}
static void wake(int signal) { (void)signal, sem_post(&woken); }
static void* wake_later(void* milliseconds) { return usleep(*(int*)milliseconds * 1000), wake(0), NULL; }
static void* await_request(void* request) {
  return MPI_Wait(request, MPI_STATUS_IGNORE), sem_post(&completed), NULL;
}
static void* idle(void* unused) {
  sem_t never;
  sem_init(&never, 0, 0);
  take(&never);
  return unused;
}

static void await_child(int how, int milliseconds) {
  sem_t* shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int ends[2];
  char byte;
  sem_init(shared, 1, 0);
  if (pipe(ends) != 0) abort();
  if (how == by_child_signal) signal(SIGCHLD, wake);
  const pid_t child = fork();
  if (child == 0) usleep(milliseconds * 1000), sem_post(shared), _exit(write(ends[1], "", 1) != 1);
  if (how != by_pipe) take(how == by_child_signal ? &woken : shared);
  if (read(ends[0], &byte, 1) != 1) abort();
  signal(SIGCHLD, SIG_DFL);
  waitpid(child, NULL, 0);
}

static void block(int how, int milliseconds) {
  const struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  if (how == by_sleep) {
    usleep(milliseconds * 1000);
  } else if (how == by_timed_wait) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += time.tv_sec + 1;
    sem_timedwait(&woken, &end);
  } else if (how == by_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, wake_later, &milliseconds);
    take(&woken);
    pthread_join(thread, NULL);
  } else if (how == by_alarm) {
    signal(SIGALRM, wake);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {time.tv_sec, time.tv_nsec / 1000}}, NULL);
    take(&woken);
    signal(SIGALRM, SIG_DFL);
  } else if (how == by_posix_timer) {
    timer_t timer;
    signal(SIGHUP, wake);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGHUP},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = time}, NULL);
    take(&woken);
    timer_delete(timer);
  } else {
    await_child(how, milliseconds);
  }
}

static void run(const char* script, const MPI_Comm* comms) {
  MPI_Request requests[most_requests];
  pthread_t threads[most_requests];
  int open = 0, awaited = 0, taken = 0, index, which, peer, tag, amount, length;
  char call[16];
  for (; sscanf(script, " %15[a-z],%d,%d,%d,%d%n", call, &which, &peer, &tag, &amount, &length) == 5;
       script += length) {
    const MPI_Comm comm = comms[which];
    const int source = peer < 0 ? MPI_ANY_SOURCE : peer;
    char* data = calloc(amount + 1, 1);
#define IS(name) (strcmp(call, name) == 0)
    if (IS("sleep"))
      block(tag, amount);
    else if (has_threads && IS("waitany")) {
      if (taken < open) take(&completed), ++taken;
    } else if (has_threads && IS("waitall")) {
      while (open > 0) pthread_join(threads[--open], NULL);
      awaited = taken = 0;
      sem_init(&completed, 0, 0);
    } else if (IS("send"))
      MPI_Send(data, amount, MPI_BYTE, peer, tag, comm);
    else if (IS("ssend"))
      MPI_Ssend(data, amount, MPI_BYTE, peer, tag, comm);
    else if (IS("isend"))
      MPI_Isend(data, amount, MPI_BYTE, peer, tag, comm, &requests[open++]);
    else if (IS("issend"))
      MPI_Issend(data, amount, MPI_BYTE, peer, tag, comm, &requests[open++]);
    else if (IS("recv"))
      MPI_Recv(data, amount, MPI_BYTE, source, tag, comm, MPI_STATUS_IGNORE);
    else if (IS("irecv"))
      MPI_Irecv(data, amount, MPI_BYTE, source, tag, comm, &requests[open++]);
    else if (IS("probe"))
      MPI_Probe(source, tag, comm, MPI_STATUS_IGNORE);
    else if (IS("waitany"))
      MPI_Waitany(open, requests, &index, MPI_STATUS_IGNORE);
    else if (IS("waitall"))
      MPI_Waitall(open, requests, MPI_STATUSES_IGNORE), open = 0;
    else if (IS("barrier"))
      MPI_Barrier(comm);
    else if (IS("ibarrier"))
      MPI_Ibarrier(comm, &requests[open++]);
    else if (IS("allreduce"))
      MPI_Allreduce(MPI_IN_PLACE, data, amount, MPI_BYTE, MPI_BOR, comm);
    else if (IS("iallreduce"))
      MPI_Iallreduce(MPI_IN_PLACE, data, amount, MPI_BYTE, MPI_BOR, comm, &requests[open++]);
    else if (IS("bcast"))
      MPI_Bcast(data, amount, MPI_BYTE, peer, comm);
    else
      MPI_Abort(MPI_COMM_WORLD, 2);
    if (has_threads && awaited < open)
      pthread_create(&threads[awaited], NULL, await_request, &requests[awaited]), ++awaited;
  }
}

int main(int argc, char** argv) {
  int rank, level;
  pthread_t idler;
  MPI_Comm comms[3];
  has_threads = argc > 1 && strcmp(argv[1], "--threads") == 0;
  argc -= has_threads, argv += has_threads;
  MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  sem_init(&woken, 0, 0), sem_init(&completed, 0, 0);
  if (has_threads) pthread_create(&idler, NULL, idle, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank + 1 < argc, rank, &comms[0]);
  MPI_Comm_dup(comms[0], &comms[1]);
  MPI_Comm_split(comms[0], rank % 2, rank, &comms[2]);
  if (rank + 1 < argc)
    run(argv[rank + 1], comms);
  else
    sleep(3600), puts("computed");
  return MPI_Finalize();
}
