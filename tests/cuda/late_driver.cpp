// A program that loads the driver long after MPI_Init, as the CUDA runtime does. The tests are its stages.
#include <dlfcn.h>

#include <vector>

#include "cuda_double/driver_api.h"
#include "mpi/harness.hpp"

#define CU(name, ...) \
  CHECK_EQ(reinterpret_cast<decltype(&name)>(::dlsym(driver, #name))(__VA_ARGS__), CUDA_SUCCESS)

using test::rank;

namespace {

constexpr int count = 300000;
void* driver = nullptr;

void swap_with_peer(void* data) {
  MPI_Sendrecv_replace(data, count, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void check_host_message() {
  std::vector<int> data(count, rank);
  swap_with_peer(data.data());
  CHECK(data == std::vector<int>(count, 1 - rank));
}

void check_device_message() {
  CUdeviceptr memory = 0;
  std::vector<int> data(count, rank);
  const auto host = reinterpret_cast<CUdeviceptr>(data.data());
  CU(cuMemAlloc_v2, &memory, count * sizeof(int));
  CU(cuMemcpy, memory, host, count * sizeof(int));
  swap_with_peer(reinterpret_cast<void*>(memory));
  CU(cuMemcpy, host, memory, count * sizeof(int));
  CU(cuMemFree_v2, memory);
  CHECK(data == std::vector<int>(count, 1 - rank));
}

void* load(const char* name) {
  void* const library = ::dlopen(name, RTLD_NOW);
  CHECK(library != nullptr);
  return library;
}

}  // namespace

// They are parts of the C library that nothing here has loaded.
TEST(other_libraries_come_and_go) {
  check_host_message();
  void* const first = load("libBrokenLocale.so.1");
  check_host_message();
  void* const second = load("libanl.so.1");
  ::dlclose(first);
  check_host_message();
  ::dlclose(second);
  ::dlclose(load("libanl.so.1"));
  check_host_message();
  CHECK(::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr);
}

TEST(the_driver_is_loaded_but_not_initialized) {
  void* const earlier = load("libanl.so.1");
  driver = load("libcuda.so.1");
  ::dlclose(earlier);
  check_host_message();
  int devices = 0;
  const auto get_count = reinterpret_cast<decltype(&cuDeviceGetCount)>(::dlsym(driver, "cuDeviceGetCount"));
  CHECK_EQ(get_count(&devices), CUDA_ERROR_NOT_INITIALIZED);
}

TEST(it_has_no_context) {
  CU(cuInit, 0);
  check_host_message();
}

TEST(it_is_in_use) {
  CUcontext primary = nullptr;
  CU(cuDevicePrimaryCtxRetain, &primary, 0);
  CU(cuCtxSetCurrent, primary);
  check_device_message();
  check_host_message();
}
