#include "gpu.hpp"

#include <bit>
#include <cstring>
#include <map>
#include <vector>

#include "cuda_double/driver_api.h"

namespace mirror {
namespace {

constexpr std::size_t staging_size = 512 << 10;

enum class Memory { device, managed, pinned, pool };

struct Gpu {
  Memory memory = Memory::device;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  void* staging = nullptr;
  std::mutex mutex;
  std::map<std::size_t, std::vector<Address>> unused;  // by size
};

// Never destroyed, since the tables of requests and windows give back their memory at exit.
Gpu& gpu = *new Gpu;

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  fail(std::string(call) + " gave " + (name ? name : std::to_string(result)));
}
#define DRIVER(function, ...) check(function(__VA_ARGS__), #function)

Memory chosen_memory() {
  const std::map<std::string, Memory> names{{"device", Memory::device},
                                            {"managed", Memory::managed},
                                            {"pinned", Memory::pinned},
                                            {"pool", Memory::pool}};
  const char* name = std::getenv("MIRROR_MEMORY");
  const auto found = names.find(name ? name : "device");
  if (found == names.end()) fail("MIRROR_MEMORY must be device, managed, pinned or pool");
  return found->second;
}

Address allocate(std::size_t size) {
  CUdeviceptr start = 0;
  void* pinned = nullptr;
  DRIVER(cuCtxPushCurrent_v2, gpu.context);
  switch (gpu.memory) {
    case Memory::device: DRIVER(cuMemAlloc_v2, &start, size); break;
    case Memory::managed: DRIVER(cuMemAllocManaged, &start, size, CU_MEM_ATTACH_GLOBAL); break;
    case Memory::pinned: DRIVER(cuMemHostAlloc, &pinned, size, 0); break;
    case Memory::pool:
      DRIVER(cuMemAllocAsync, &start, size, gpu.stream);
      DRIVER(cuStreamSynchronize, gpu.stream);
  }
  CUcontext popped = nullptr;
  DRIVER(cuCtxPopCurrent_v2, &popped);
  return pinned ? address_of(pinned) : start;
}

}  // namespace

void open_gpu() {
  gpu.memory = chosen_memory();
  CUdevice device = 0;
  DRIVER(cuInit, 0);
  DRIVER(cuDeviceGet, &device, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &gpu.context, device);
  const Copier makes_context_current;
  DRIVER(cuStreamCreate, &gpu.stream, CU_STREAM_NON_BLOCKING);
  DRIVER(cuMemHostAlloc, &gpu.staging, staging_size, 0);
}

Allocation::Allocation(std::size_t least_size) : size_(std::bit_ceil(least_size)) {
  const std::lock_guard lock(gpu.mutex);
  std::vector<Address>& unused = gpu.unused[size_];
  if (unused.empty()) unused.push_back(allocate(size_));
  start_ = unused.back();
  unused.pop_back();
}

Allocation::~Allocation() {
  const std::lock_guard lock(gpu.mutex);
  gpu.unused[size_].push_back(start_);
}

Copier::Copier() : lock_(gpu.mutex) { DRIVER(cuCtxPushCurrent_v2, gpu.context); }

Copier::~Copier() {
  wait();
  CUcontext popped = nullptr;
  DRIVER(cuCtxPopCurrent_v2, &popped);
}

void Copier::wait() {
  if (staged_ > 0) DRIVER(cuStreamSynchronize, gpu.stream);
  staged_ = 0;
}

void Copier::write(Address to, const char* from, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    if (staged_ == staging_size) wait();
    const std::size_t part = std::min(size - done, staging_size - staged_);
    const Address place = address_of(gpu.staging) + staged_;
    std::memcpy(pointer_to(place), from + done, part);
    DRIVER(cuMemcpyAsync, to + done, place, part, gpu.stream);
    staged_ += part;
    done += part;
  }
}

std::span<const char> Copier::read_some(Range from) {
  const std::size_t part = staged_ = std::min(from.size(), staging_size);
  DRIVER(cuMemcpyAsync, address_of(gpu.staging), from.start, part, gpu.stream);
  wait();
  return {static_cast<const char*>(gpu.staging), part};
}

}  // namespace mirror
