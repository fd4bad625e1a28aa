/* Two ranks that use GPU memory, well or badly. The first argument names the case. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../../cuda_double/driver_api.h"

#define DRIVER(name) ((__typeof__(&name))dlsym(driver, #name))

static void* driver;
static int rank;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

static void* filled_on_device(int value, size_t size) {
  if (!driver) {
    CUcontext primary;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver && !DRIVER(cuInit)(0) && !DRIVER(cuDevicePrimaryCtxRetain)(&primary, 0) &&
                !DRIVER(cuCtxSetCurrent)(primary),
            "starting CUDA");
  }
  CUdeviceptr memory = 0;
  require(!DRIVER(cuMemAlloc_v2)(&memory, size) && !DRIVER(cuMemsetD8_v2)(memory, value, size), "allocating");
  return (void*)memory;
}

/* From rank 0 to rank 1. */
static int transfer(void* data, int size) {
  return rank == 0 ? MPI_Send(data, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                   : MPI_Recv(data, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void on_host(void) {
  int value = rank + 5;
  require(transfer(&value, sizeof value) == MPI_SUCCESS && value == 5, "a message on the host");
}

static void without_cuda(void) {
  on_host();
  require(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "the driver is not loaded");
}

static void correct(void) {
  enum { size = 1 << 20 };
  on_host();
  char *data = filled_on_device(rank + 1, size), *sums = filled_on_device(0, size), last = 0;
  transfer(data, size);
  MPI_Request request;
  MPI_Iallreduce(data, sums, size / sizeof(int), MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  DRIVER(cuMemcpy)((CUdeviceptr)&last, (CUdeviceptr)(sums + size - 1), 1);
  require(last == 2, "a sum on the device");
}

static void changed_send(void) {
  void* data = filled_on_device(1, 64);
  if (rank == 1) return (void)transfer(data, 64);
  MPI_Request request;
  MPI_Isend(data, 64, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  DRIVER(cuMemsetD8_v2)((CUdeviceptr)data, 2, 64);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The allocation of one rank is shorter than the message. */
static void overrun(int short_rank, int size) {
  transfer(filled_on_device(1, rank == short_rank ? size - 100 : size), size);
}

static void failed_context(int size) {
  void* data = filled_on_device(1, size);
  transfer(data, size);
  if (rank == 1) DRIVER(cuda_double_fail_context)();
  transfer(data, size);
}

static void other_vendor(const char* library) {
  on_host();
  require(dlopen(library, RTLD_NOW) != NULL, "loading the runtime");
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  char *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
       text[MPI_MAX_ERROR_STRING];
  int error = transfer(unreadable + 3, 100), error_class, length;
  MPI_Error_class(error, &error_class);
  require(error_class == MPI_ERR_BUFFER, "the class is MPI_ERR_BUFFER");
  MPI_Error_string(error, text, &length);
  puts(text);
  on_host();
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!strcmp(argv[1], "without_cuda"))
    without_cuda();
  else if (!strcmp(argv[1], "correct"))
    correct();
  else if (!strcmp(argv[1], "changed_send"))
    changed_send();
  else if (!strcmp(argv[1], "overrun"))
    overrun(atoi(argv[2]), atoi(argv[3]));
  else if (!strcmp(argv[1], "failed_context"))
    failed_context(atoi(argv[2]));
  else if (!strcmp(argv[1], "other_vendor"))
    other_vendor(argv[2]);
  else
    require(0, "the case is known");
  return MPI_Finalize();
}
