/* Sessions and spawned jobs in the cases that need a process of their own. The argument names the case. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char** words;

static int is(const char* name) { return strcmp(words[1], name) == 0; }

static MPI_Session open_session(void) {
  MPI_Session session;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  return session;
}

static void count_and_close(MPI_Session session) {
  MPI_Group group;
  MPI_Comm comm;
  int one = 1, sum = 0;
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "count", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
  printf("counted %d\n", sum);
  MPI_Group_free(&group);
  MPI_Comm_free(&comm);
  MPI_Session_finalize(&session);
}

static void world_model(void) {
  MPI_Init(NULL, NULL);
  MPI_Finalize();
}

static int sessions(void) {
  if (is("twice") || is("before_world") || is("forking")) count_and_close(open_session());
  if (is("forking") && (fork() == 0 || wait(NULL) < 0)) return 0;
  if (is("before_world")) world_model();
  if (is("twice") || is("forking")) count_and_close(open_session());
  if (is("around_world")) {
    MPI_Session session = open_session();
    world_model();
    count_and_close(session);
  }
  return 0;
}

static int parent(void) {
  MPI_Comm children;
  int pid = 0;
  MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  if (is("spawn_parent_dies") || is("spawn_child_dies"))
    MPI_Recv(&pid, 1, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
  if (is("spawn_parent_dies")) {
    printf("%d\n", pid);
    fflush(stdout);
    raise(SIGKILL);
  }
  MPI_Comm_disconnect(&children);
  return MPI_Finalize();
}

static int child(MPI_Comm parents) {
  int pid = getpid();
  if (is("spawn_child_dies")) raise(SIGKILL);
  if (is("spawn_parent_dies")) {
    MPI_Ssend(&pid, 1, MPI_INT, 0, 0, parents);
    sleep(30);
  }
  MPI_Comm_disconnect(&parents);
  if (is("spawn_outlives")) usleep(200000);
  for (char** word = words + 2; *word; ++word) printf("[%s]\n", *word);
  MPI_Finalize();
  return is("spawn_fails_late") ? 7 : 0;
}

static int meet_by_port(void) {
  char port[MPI_MAX_PORT_NAME];
  MPI_Comm others;
  int rank, one = 1, sum = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (is("serve") && rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("counting", MPI_INFO_NULL, port);
    puts("published");
    fflush(stdout);
  }
  if (is("call")) MPI_Lookup_name("counting", MPI_INFO_NULL, port);
  (is("serve") ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, others);
  printf("counted %d\n", sum);
  MPI_Comm_disconnect(&others);
  return MPI_Finalize();
}

int main(int argc, char** argv) {
  MPI_Comm parents;
  words = argv;
  if (argc < 2) return 2;
  if (!is("serve") && !is("call") && strncmp(argv[1], "spawn", 5) != 0) return sessions();
  MPI_Init(NULL, NULL);
  if (is("serve") || is("call")) return meet_by_port();
  MPI_Comm_get_parent(&parents);
  return parents == MPI_COMM_NULL ? parent() : child(parents);
}
