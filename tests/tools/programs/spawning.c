/* Where spawned processes go, and what a long run of spawns leaves behind. The first argument names the case.
 */
#include <dirent.h>
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char* program;

static int universe(void) {
  int *size, found;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &found);
  return found ? *size : -1;
}

static MPI_Comm spawn(char* role, char* name, int count, const char* host, MPI_Comm from) {
  char* arguments[] = {role, name, NULL};
  MPI_Info info;
  MPI_Comm children;
  MPI_Info_create(&info);
  if (host) MPI_Info_set(info, "host", host);
  MPI_Comm_spawn(program, arguments, count, info, 0, from, &children, MPI_ERRCODES_IGNORE);
  MPI_Info_free(&info);
  return children;
}

static void introduce(const char* name) {
  char host[MPI_MAX_PROCESSOR_NAME];
  int length;
  MPI_Get_processor_name(host, &length);
  printf("%s %s %d\n", name, host, universe());
}

static void dismiss(MPI_Comm* children) {
  MPI_Barrier(*children);
  MPI_Comm_disconnect(children);
}

/* Waits until the mpiexec of a spawned job, whose id its process has sent, has exited. */
static void await_exit(int launcher) {
  char path[64], line[256] = "";
  sprintf(path, "/proc/%d/stat", launcher);
  for (FILE* file; !strstr(line, ") Z") && (file = fopen(path, "r")); usleep(1000)) {
    if (!fgets(line, sizeof line, file)) line[0] = 0;
    fclose(file);
  }
}

static int own_launcher(void) {
  char path[64];
  int launcher = 0;
  sprintf(path, "/proc/%d/stat", getppid());
  FILE* file = fopen(path, "r");
  if (fscanf(file, "%*d %*s %*c %d", &launcher) != 1) abort();
  fclose(file);
  return launcher;
}

/* Each rank spawns in turn while the earlier children still run. */
static void place(void) {
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm children = MPI_COMM_NULL;
  for (int turn = 0; turn < size; turn++) {
    if (turn == rank) children = spawn("child", rank == 0 ? "first" : "second", 2, NULL, MPI_COMM_SELF);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  dismiss(&children);
}

static void nest(void) {
  MPI_Comm named = spawn("child", "named", 1, "node3", MPI_COMM_WORLD);
  MPI_Comm nesting = spawn("nesting", "nesting", 1, NULL, MPI_COMM_WORLD);
  dismiss(&nesting);
  dismiss(&named);
}

static void one_after_another(void) {
  for (int round = 0; round < 3; round++) {
    int launcher;
    MPI_Comm child = spawn("reporting", "again", 1, NULL, MPI_COMM_WORLD);
    MPI_Recv(&launcher, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    dismiss(&child);
    await_exit(launcher);
    waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT); /* on another host, that was only the relay */
  }
}

static int count_descriptors(void) {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/* Prints by how many descriptors and bytes the process has grown in the second half of the rounds. */
static void loop(int rounds) {
  long descriptors = 0, bytes = 0;
  for (int round = 0; round < rounds; round++) {
    if (round == rounds / 2) descriptors = count_descriptors(), bytes = (long)mallinfo2().uordblks;
    MPI_Comm children = spawn("echo", "", 2, NULL, MPI_COMM_WORLD);
    for (int child = 0; child < 2; child++) {
      int echoed = -1;
      MPI_Sendrecv(&round, 1, MPI_INT, child, 0, &echoed, 1, MPI_INT, child, 0, children, MPI_STATUS_IGNORE);
      if (echoed != round) abort();
    }
    dismiss(&children);
  }
  printf("%ld %ld\n", count_descriptors() - descriptors, (long)mallinfo2().uordblks - bytes);
}

static void outlive(void) {
  int launcher;
  MPI_Comm child = spawn("dying", "dying", 1, NULL, MPI_COMM_WORLD);
  MPI_Recv(&launcher, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
  dismiss(&child);
  await_exit(launcher);
  child = spawn("slow", "slow", 1, NULL, MPI_COMM_WORLD);
  dismiss(&child);
}

static void be_spawned(const char* role, char* name, MPI_Comm parents) {
  int number = 0, size;
  MPI_Comm_remote_size(parents, &size);
  if (*name) introduce(name);
  if (!strcmp(role, "nesting")) {
    MPI_Comm children = spawn("child", "grandchild", 2, NULL, MPI_COMM_WORLD);
    dismiss(&children);
  }
  if (!strcmp(role, "reporting") || !strcmp(role, "dying")) {
    number = own_launcher();
    MPI_Send(&number, 1, MPI_INT, 0, 0, parents);
  }
  for (int parent = 0; parent < size && !strcmp(role, "echo"); parent++) {
    MPI_Recv(&number, 1, MPI_INT, parent, 0, parents, MPI_STATUS_IGNORE);
    MPI_Send(&number, 1, MPI_INT, parent, 0, parents);
  }
  if (!strcmp(role, "slow")) usleep(400000); /* the parent's wait stalls, and it looks at its spawned jobs */
  dismiss(&parents);
  if (!strcmp(role, "dying")) usleep(100000), raise(SIGKILL);
}

int main(int argc, char** argv) {
  MPI_Comm parents;
  program = argv[0];
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&parents);
  if (parents != MPI_COMM_NULL) be_spawned(argv[1], argv[2], parents);
  if (!strcmp(argv[1], "universe")) printf("%d\n", universe());
  if (!strcmp(argv[1], "bad_rank"))
    printf("%d\n", MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
  if (!strcmp(argv[1], "place")) place();
  if (!strcmp(argv[1], "nest")) nest();
  if (!strcmp(argv[1], "again")) one_after_another();
  if (!strcmp(argv[1], "loop")) loop(atoi(argv[2]));
  if (!strcmp(argv[1], "outlive")) outlive();
  return MPI_Finalize();
}
