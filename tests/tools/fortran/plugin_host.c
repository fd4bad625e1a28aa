// Runs each library that its arguments name, and unloads it before MPI_Finalize.
#include <dlfcn.h>
#include <mpi.h>

#ifndef MODE
#define MODE RTLD_LOCAL
#endif

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int i = 1; i < argc; ++i) {
    void* plugin = dlopen(argv[i], RTLD_NOW | MODE);
    if (!plugin) MPI_Abort(MPI_COMM_WORLD, 2);
    ((void (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
  }
  return MPI_Finalize();
}
