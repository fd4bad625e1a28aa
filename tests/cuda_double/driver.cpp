// Initialization, options, devices, error names and the counts.
#include <pthread.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include "double.hpp"

namespace cuda_double {

// Never destroyed, because programs call the driver from their exit handlers.
Driver& driver() {
  static Driver* const only = new Driver;
  return *only;
}

void require(bool holds, const char* breach) {
  if (holds) return;
  std::fprintf(stderr, "cuda double: %s: %s\n", driver().call, breach);
  std::abort();
}

Options Options::read() {
  Options options;
  const std::map<std::string, bool*> flags{{"no_ipc", &options.no_ipc},
                                           {"no_peer_access", &options.no_peer_access},
                                           {"no_pinning", &options.no_pinning}};
  const std::map<std::string, int*> numbers{{"seed=", &options.seed}, {"devices=", &options.devices}};
  const char* text = std::getenv("CUDA_DOUBLE");
  std::istringstream items(text ? text : "");
  for (std::string item; std::getline(items, item, ',');) {
    if (flags.contains(item)) {
      *flags.at(item) = true;
      continue;
    }
    const std::string name = item.substr(0, item.find('=') + 1);
    require(numbers.contains(name), "CUDA_DOUBLE has an unknown item");
    const char* end = item.data() + item.size();
    const auto parsed = std::from_chars(item.data() + name.size(), end, *numbers.at(name));
    require(parsed.ec == std::errc{} && parsed.ptr == end, "CUDA_DOUBLE has a bad number");
  }
  require(options.devices >= 0 && options.devices <= most_devices, "CUDA_DOUBLE allows 0 to 16 devices");
  return options;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuInit(unsigned flags) {
  Driver& state = driver();
  if (state.is_forked) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard lock(state.mutex);
  state.call = __func__;
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (state.is_initialized) return CUDA_SUCCESS;
  state.options = Options::read();
  if (state.options.devices == 0) return CUDA_ERROR_NO_DEVICE;
  state.random.seed(state.options.seed);
  state.arena.create();
  for (int device = 0; device < state.options.devices; ++device)
    state.contexts.push_back({.device = device, .is_primary = true});
  // A child cannot use its parent's driver. Here it would share the parent's device memory.
  ::pthread_atfork(nullptr, nullptr, [] {
    driver().is_forked = true;
    driver().is_initialized = false;
  });
  state.is_initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER();
  if (!is_device(ordinal)) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER();
  *count = driver().options.devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER();
  if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (size <= 0) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(name, size, "CUDA double %d", device);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
#define NAME_CASE(constant, value) \
  case constant: *name = #constant; return CUDA_SUCCESS;
  switch (result) { DRIVER_API_RESULTS(NAME_CASE) }
  *name = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

// The wording is not documented, so no test may rely on it.
CUresult cuGetErrorString(CUresult result, const char** text) { return cuGetErrorName(result, text); }

void cuda_double_counts(CudaDoubleCounts* counts) {
  Driver& state = driver();
  const std::lock_guard lock(state.mutex);
  *counts = state.counts;
  counts->events = std::ssize(state.events);
  for (const auto& [id, stream] : state.streams)
    counts->streams += stream.type != Stream::legacy && !stream.is_destroyed;
  for (const auto& [start, allocation] : state.allocations) {
    counts->mappings += allocation.kind == Kind::imported;
    counts->stale_mappings += allocation.is_stale();
    if (allocation.is_host()) counts->pinned_bytes += allocation.size;
  }
}

void cuda_double_reset_counts() {
  const std::lock_guard lock(driver().mutex);
  driver().counts = {};
}
