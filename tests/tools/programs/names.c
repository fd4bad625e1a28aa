/* Follows commands on its standard input, and answers each with one line:
 *
 *   open | publish PORT | unpublish PORT | lookup | spawn | crash
 *
 * `spawn` starts a child, which starts a grandchild, which looks the name up. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static void look_up(void) {
  char port[MPI_MAX_PORT_NAME];
  puts(MPI_Lookup_name("ocean", MPI_INFO_NULL, port) == MPI_SUCCESS ? port : "none");
}

static MPI_Comm spawn(const char* program, char* role) {
  MPI_Comm child;
  MPI_Comm_spawn(program, (char*[]){role, NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                 MPI_ERRCODES_IGNORE);
  return child;
}

int main(int argc, char** argv) {
  char command[16], port[MPI_MAX_PORT_NAME];
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc > 1) {
    if (!strcmp(argv[1], "child"))
      other = spawn(argv[0], "grandchild");
    else
      look_up();
    if (other != MPI_COMM_NULL) MPI_Comm_disconnect(&other);
    MPI_Comm_get_parent(&other);
  }
  while (argc == 1 && scanf("%15s", command) == 1) {
    if (!strcmp(command, "open") && MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS) puts(port);
    if (!strcmp(command, "lookup")) look_up();
    if (!strcmp(command, "spawn")) other = spawn(argv[0], "child");
    if (!strcmp(command, "crash")) raise(SIGKILL);
    if (strstr(command, "publish") && scanf("%255s", port) == 1) {
      const int code =
          (command[0] == 'u' ? MPI_Unpublish_name : MPI_Publish_name)("ocean", MPI_INFO_NULL, port);
      puts(code == MPI_SUCCESS ? "done" : "refused");
    }
  }
  if (other != MPI_COMM_NULL) MPI_Comm_disconnect(&other);
  return MPI_Finalize();
}
