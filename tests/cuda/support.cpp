#include "cuda/support.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

namespace test {
namespace {

constexpr CUmemAllocationProp on_device_0{
    CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, nullptr, {}};

// A buffer of Kind::vmm has its middle where two physical allocations of this size meet.
size_t physical_size(size_t length) {
  size_t unit = 0;
  CU(cuMemGetAllocationGranularity(&unit, &on_device_0, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return (length / 2 / unit + 1) * unit;
}

CUdeviceptr map_two_allocations(size_t length) {
  const size_t half = physical_size(length);
  CUdeviceptr start = 0;
  CU(cuMemAddressReserve(&start, 2 * half, 0, 0, 0));
  for (const CUdeviceptr place : {start, start + half}) {
    CUmemGenericAllocationHandle handle = 0;
    CU(cuMemCreate(&handle, half, &on_device_0, 0));
    CU(cuMemMap(place, half, 0, handle, 0));
    CU(cuMemRelease(handle));
  }
  const CUmemAccessDesc access{on_device_0.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CU(cuMemSetAccess(start, 2 * half, &access, 1));
  return start + half - length / 2;
}

void unmap_two_allocations(CUdeviceptr address, size_t length) {
  const size_t half = physical_size(length);
  const CUdeviceptr start = address + length / 2 - half;
  for (const CUdeviceptr place : {start, start + half}) CU(cuMemUnmap(place, half));
  CU(cuMemAddressFree(start, 2 * half));
}

// MPI is not running at either time, so these cannot use CHECK.
struct Cuda {
  Cuda() {
    // The tests would otherwise spend most of their time on the page faults of new host copies.
    ::mallopt(M_MMAP_THRESHOLD, 32 * MiB);
    ::mallopt(M_TRIM_THRESHOLD, 256 * MiB);
    CUcontext primary = nullptr;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&primary, 0) || cuCtxSetCurrent(primary)) {
      std::fputs("CUDA does not start, or has no device\n", stderr);
      std::_Exit(1);
    }
  }
  ~Cuda() {
    const std::optional<CudaDoubleCounts> left = counts();
    if (!left || left->mappings + left->streams + left->events + left->pinned_bytes == 0) return;
    std::fprintf(stderr,
                 "MPI_Finalize has left %lld mappings, %lld streams, %lld events and %lld pinned bytes\n",
                 left->mappings, left->streams, left->events, left->pinned_bytes);
    std::_Exit(1);
  }
} const cuda;

}  // namespace

Bytes pattern(int seed, size_t length) {
  static const Bytes period = [] {
    Bytes random(65521, 0);
    std::generate(random.begin(), random.end(), std::minstd_rand());
    return random;
  }();
  Bytes bytes;
  bytes.reserve(length);
  for (size_t from = 997 * static_cast<size_t>(seed) % period.size(); bytes.size() < length; from = 0)
    bytes.append(period, from, length - bytes.size());
  return bytes;
}

void store(void* to, const Bytes& bytes) {
  CU(cuMemcpy(address_of(to), address_of(bytes.data()), bytes.size()));
  CU(cuStreamSynchronize(CU_STREAM_LEGACY));
}

Bytes load(const void* from, size_t length) {
  Bytes bytes(length, 0);
  CU(cuMemcpy(address_of(bytes.data()), address_of(from), length));
  return bytes;
}

Memory::Memory(size_t bytes, Kind of) : length(bytes), kind(of) {
  CUdeviceptr address = 0;
  void* host = nullptr;
  switch (kind) {
    case Kind::host:
      host = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      CHECK(host != MAP_FAILED);
      break;
    case Kind::pinned: CU(cuMemHostAlloc(&host, length, 0)); break;
    case Kind::device: CU(cuMemAlloc_v2(&address, length)); break;
    case Kind::managed: CU(cuMemAllocManaged(&address, length, CU_MEM_ATTACH_GLOBAL)); break;
    case Kind::vmm: address = map_two_allocations(length); break;
    case Kind::pool:
      CU(cuMemAllocAsync(&address, length, CU_STREAM_LEGACY));
      CU(cuStreamSynchronize(CU_STREAM_LEGACY));
  }
  data = host ? static_cast<char*>(host) : reinterpret_cast<char*>(address);
}

Memory::~Memory() {
  switch (kind) {
    case Kind::host: ::munmap(data, length); break;
    case Kind::pinned: CU(cuMemFreeHost(data)); break;
    case Kind::device:
    case Kind::managed: CU(cuMemFree_v2(address_of(data))); break;
    case Kind::vmm: unmap_two_allocations(address_of(data), length); break;
    case Kind::pool: CU(cuMemFreeAsync(address_of(data), CU_STREAM_LEGACY));
  }
}

void use_primary_context() {
  CUcontext primary = nullptr;
  CU(cuDevicePrimaryCtxRetain(&primary, 0));
  CU(cuCtxSetCurrent(primary));
}

std::optional<CudaDoubleCounts> counts() {
  static void* const function = ::dlsym(RTLD_DEFAULT, "cuda_double_counts");
  if (!function) return std::nullopt;
  CudaDoubleCounts now{};
  reinterpret_cast<decltype(&cuda_double_counts)>(function)(&now);
  return now;
}

std::optional<CudaDoubleCounts> counts_of(const std::function<void()>& work) {
  static void* const reset = ::dlsym(RTLD_DEFAULT, "cuda_double_reset_counts");
  if (reset) reinterpret_cast<decltype(&cuda_double_reset_counts)>(reset)();
  work();
  return counts();
}

long long all_copies(const CudaDoubleCounts& counted) {
  long long total = 0;
  for (const long long copies : counted.copies) total += copies;
  return total;
}

void wait_until(const std::function<bool()>& holds) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    CHECK(std::chrono::steady_clock::now() < limit);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void check_exchanges(void* from, void* into, const Around& around, int tag) {
  thread_local int round = 0;
  for (const int length : {8, 100000, MiB, MiB}) {
    const int seed = 2 * ++round + 4096 * tag;
    store(from, pattern(seed + rank, length));
    const auto call = [&] {
      MPI_Sendrecv(from, length, MPI_BYTE, peer(), tag, into, length, MPI_BYTE, peer(), tag, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
    };
    around ? around(call) : call();
    CHECK(load(into, length) == pattern(seed + peer(), length));
  }
}

void check_exchanges(Kind from, Kind into, const Around& around) {
  const Memory sent(MiB, from), received(MiB, into);
  check_exchanges(sent.data, received.data, around);
}

}  // namespace test
