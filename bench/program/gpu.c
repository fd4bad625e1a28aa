#include "gpu.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The declarations of the driver's API that are used here. Each function returns a CUresult.
enum { CUDA_SUCCESS = 0, CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NO_DEVICE = 100 };
enum { CU_MEM_ATTACH_GLOBAL = 1, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6 };
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct {
  char bytes[16];
} CUuuid;

// clang-format off
#define DRIVER_FUNCTIONS(X)                                                         \
  X(cuInit, (unsigned flags))                                                       \
  X(cuGetErrorName, (int result, const char** name))                                \
  X(cuDeviceGetCount, (int* count))                                                 \
  X(cuDeviceGet, (int* device, int ordinal))                                        \
  X(cuDeviceGetName, (char* name, int size, int device))                            \
  X(cuDevicePrimaryCtxRetain, (CUcontext* context, int device))                     \
  X(cuCtxSetCurrent, (CUcontext context))                                           \
  X(cuCtxSynchronize, (void))                                                       \
  X(cuMemAlloc_v2, (CUdeviceptr* address, size_t size))                             \
  X(cuMemAllocManaged, (CUdeviceptr* address, size_t size, unsigned flags))         \
  X(cuMemHostAlloc, (void** pointer, size_t size, unsigned flags))                  \
  X(cuMemFree_v2, (CUdeviceptr address))                                            \
  X(cuMemFreeHost, (void* pointer))                                                 \
  X(cuPointerSetAttribute, (const void* value, int attribute, CUdeviceptr address)) \
  X(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t size))                      \
  X(cuMemsetD8_v2, (CUdeviceptr to, unsigned char value, size_t size))
// clang-format on

#define DECLARE(name, parameters) int(*name) parameters;
static struct {
  DRIVER_FUNCTIONS(DECLARE)
  int (*cuDeviceGetUuid_v2)(CUuuid* uuid, int device);  // null in an old driver
} driver;

static CUcontext context;  // lasts until the process ends
static char problem[512];  // why this rank has no GPU

// Ranks with the same identity share a GPU.
typedef struct {
  char host[MPI_MAX_PROCESSOR_NAME];
  CUuuid device;
} Identity;

static bool succeeds(int result, const char* call) {
  if (result == CUDA_SUCCESS) return true;
  const char* name = NULL;
  driver.cuGetErrorName(result, &name);
  snprintf(problem, sizeof problem, "%s gave %s (%d)", call, name ? name : "an unknown error", result);
  return false;
}

static void require(int result, const char* call) {
  if (succeeds(result, call)) return;
  fprintf(stderr, "weft bench: %s\n", problem);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

#define SUCCEEDS(name, ...) succeeds(driver.name(__VA_ARGS__), #name)
#define REQUIRE(name, ...) require(driver.name(__VA_ARGS__), #name)

static bool load_driver(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name, parameters) (*(void**)& driver.name = dlsym(library, #name))
#define AND_FIND(name, parameters) &&FIND(name, parameters)
  if (library DRIVER_FUNCTIONS(AND_FIND)) {
    FIND(cuDeviceGetUuid_v2, ());
    return true;
  }
  snprintf(problem, sizeof problem, "the CUDA driver cannot be loaded (%s)", dlerror());
  return false;
}

static bool take_device(int rank_on_host, Gpus* gpus, CUuuid* uuid) {
  int count = 0, device;
  const int result = driver.cuInit(0);
  if (result != CUDA_ERROR_NO_DEVICE && !(succeeds(result, "cuInit") && SUCCEEDS(cuDeviceGetCount, &count)))
    return false;
  if (count == 0) {
    snprintf(problem, sizeof problem, "the CUDA driver finds no device");
    return false;
  }
  const int ordinal = rank_on_host % count;
  // The ordinal is second best, since a scheduler may show each rank another GPU as its device 0.
  memcpy(uuid, &ordinal, sizeof ordinal);
  return SUCCEEDS(cuDeviceGet, &device, ordinal) &&
         (!driver.cuDeviceGetUuid_v2 || SUCCEEDS(cuDeviceGetUuid_v2, uuid, device)) &&
         SUCCEEDS(cuDeviceGetName, gpus->name, sizeof gpus->name, device) &&
         SUCCEEDS(cuDevicePrimaryCtxRetain, &context, device) && SUCCEEDS(cuCtxSetCurrent, context);
}

static int compare_identities(const void* a, const void* b) { return memcmp(a, b, sizeof(Identity)); }

static void count_gpus(Gpus* gpus, Identity* all, int ranks) {
  gpus->first_and_last_share = compare_identities(&all[0], &all[ranks - 1]) == 0;
  qsort(all, ranks, sizeof *all, compare_identities);
  gpus->count = 1;
  for (int i = 1; i < ranks; i++) gpus->count += compare_identities(&all[i - 1], &all[i]) != 0;
}

// Hosts are told by name, since MPI_COMM_TYPE_SHARED may part their ranks when shared memory is turned off.
bool open_gpu(Gpus* gpus) {
  int rank, ranks, length, rank_on_host = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Identity own = {{0}}, *all = calloc(ranks, sizeof *all);
  MPI_Get_processor_name(own.host, &length);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  for (int i = 0; i < rank; i++) rank_on_host += strcmp(all[i].host, own.host) == 0;

  int first_without = load_driver() && take_device(rank_on_host, gpus, &own.device) ? ranks : rank;
  MPI_Allreduce(MPI_IN_PLACE, &first_without, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (rank == first_without)
    fprintf(stderr, "weft bench: --memory needs a GPU for each rank, but on %s %s\n", own.host, problem);
  MPI_Gather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, 0, MPI_COMM_WORLD);
  if (rank == 0) count_gpus(gpus, all, ranks);
  free(all);
  return first_without == ranks;
}

void use_gpu_in_this_thread(void) {
  if (context) REQUIRE(cuCtxSetCurrent, context);
}

void* allocate_with_gpu(Memory kind, size_t bytes) {
  CUdeviceptr address = 0;
  void* pinned = NULL;
  if (bytes == 0) bytes = 1;  // the driver refuses 0
  const int result = kind == PINNED_MEMORY ? driver.cuMemHostAlloc(&pinned, bytes, 0)
                     : kind == MANAGED_MEMORY
                         ? driver.cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL)
                         : driver.cuMemAlloc_v2(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return NULL;
  require(result, "an allocation");
  // Managed pages start where they are first touched.
  if (kind == MANAGED_MEMORY) REQUIRE(cuMemsetD8_v2, address, 0, bytes);
  return kind == PINNED_MEMORY ? pinned : (void*)(uintptr_t)address;
}

void free_with_gpu(Memory kind, void* buffer) {
  if (kind == PINNED_MEMORY)
    REQUIRE(cuMemFreeHost, buffer);
  else
    REQUIRE(cuMemFree_v2, (uintptr_t)buffer);
}

void unblock_gpu_copies(void* buffer) {
  const unsigned off = 0;
  REQUIRE(cuPointerSetAttribute, &off, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (uintptr_t)buffer);
}

void start_gpu_copy(void* to, const void* from, size_t bytes) {
  REQUIRE(cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes);
}

void start_gpu_clear(void* to, size_t bytes) { REQUIRE(cuMemsetD8_v2, (uintptr_t)to, 0, bytes); }
void wait_for_gpu(void) { require(driver.cuCtxSynchronize(), "cuCtxSynchronize"); }
