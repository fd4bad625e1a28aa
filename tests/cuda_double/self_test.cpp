// Tests that the double is as strict as it claims. Each case has a process of its own, since many of them
// die.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "driver_api.h"

namespace {

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == CUDA_SUCCESS)

void check(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s\n", line, text);
  ::_exit(1);
}

constexpr size_t size = 1000;

CUdeviceptr at(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUcontext start() {
  CUcontext context;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  return context;
}

CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream;
  OK(cuStreamCreateWithPriority(&stream, flags, -1));
  return stream;
}

CUdeviceptr new_device(size_t bytes = size) {
  CUdeviceptr address;
  OK(cuMemAlloc_v2(&address, bytes));
  return address;
}

char* new_pinned(char value) {
  void* pointer;
  OK(cuMemHostAlloc(&pointer, size, 0));
  return static_cast<char*>(std::memset(pointer, value, size));
}

// Through a non-blocking stream, so it waits for no other work.
char peek(CUdeviceptr address) {
  char value = 0;
  CUstream stream = new_stream();
  OK(cuMemcpyAsync(at(&value), address, 1, stream));
  OK(cuStreamDestroy_v2(stream));
  return value;
}

void fill(CUdeviceptr address, char value) {
  OK(cuMemsetD8_v2(address, value, size));
  OK(cuCtxSynchronize());
}

template <class Value = unsigned long long>
Value attribute(CUdeviceptr address, CUpointer_attribute which) {
  Value value{};
  void* place = &value;
  OK(cuPointerGetAttributes(1, &which, &place, address));
  return value;
}

CudaDoubleCounts counts() {
  CudaDoubleCounts result;
  cuda_double_counts(&result);
  return result;
}

size_t available() {
  size_t bytes, total;
  OK(cuMemGetInfo_v2(&bytes, &total));
  return bytes;
}

CUresult open_handle(CUdeviceptr* address, const CUipcMemHandle& handle) {
  return cuIpcOpenMemHandle_v2(address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

// A second process, which allocates, fills, exports, reads and frees one buffer when it is told to.
class Exporter {
 public:
  enum Command : char { allocate, inspect, release };
  struct Reply {
    CUipcMemHandle handle;
    CUdeviceptr address;
    size_t available;
    char first_byte;
  };

  Exporter() {
    int ends[2];
    CHECK(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    process_ = ::fork();
    socket_ = ends[process_ == 0];
    ::close(ends[process_ != 0]);
    if (process_ == 0) serve();
  }
  ~Exporter() {
    ::close(socket_);
    ::waitpid(process_, nullptr, 0);
  }

  Reply ask(Command command) const {
    Reply reply;
    CHECK(::write(socket_, &command, 1) == 1 && ::read(socket_, &reply, sizeof reply) == sizeof reply);
    return reply;
  }

 private:
  void serve() const {
    start();
    new_device();  // so that the exported one does not start a page
    Reply reply{};
    for (Command command; ::read(socket_, &command, 1) == 1;) {
      if (command == allocate) {
        fill(reply.address = new_device(), 7);
        OK(cuIpcGetMemHandle(&reply.handle, reply.address));
      }
      if (command == release) OK(cuMemFree_v2(std::exchange(reply.address, 0)));
      if (reply.address) reply.first_byte = peek(reply.address);
      reply.available = available();
      CHECK(::write(socket_, &reply, sizeof reply) == sizeof reply);
    }
    ::_exit(0);
  }

  int process_, socket_;
};

void device_memory() {
  CHECK(cuPointerGetAttributes(0, nullptr, nullptr, 0) == CUDA_ERROR_NOT_INITIALIZED);
  CUcontext context = start();
  const CUdeviceptr first = new_device(), second = new_device();
  CHECK(second == first + 1024 && peek(first) != 0);
  CHECK(cuMemcpy(first + 1, second, size) == CUDA_ERROR_INVALID_VALUE);
  int ends[2];
  CHECK(::pipe(ends) == 0 && ::write(ends[1], reinterpret_cast<void*>(first), 1) == -1);

  const auto id = attribute(second, CU_POINTER_ATTRIBUTE_BUFFER_ID);
  OK(cuMemFree_v2(first));
  OK(cuMemFree_v2(second));
  CHECK(attribute<int>(second, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) == CU_DEVICE_INVALID);
  CHECK(attribute(second, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == 0);
  CHECK(new_device() == second && attribute(second, CU_POINTER_ATTRIBUTE_BUFFER_ID) != id);
  CHECK(peek(new_device(size_t{8} << 30)) != 0);

  OK(cuCtxSetCurrent(nullptr));
  CHECK(attribute(second + 5, CU_POINTER_ATTRIBUTE_CONTEXT) == at(context));
  CHECK(attribute(second + 5, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) == second);
  CHECK(attribute(second + 5, CU_POINTER_ATTRIBUTE_RANGE_SIZE) == size);
}

void managed_pool_and_registered_memory() {
  start();
  CUdeviceptr managed, pool;
  OK(cuMemAllocManaged(&managed, size, CU_MEM_ATTACH_GLOBAL));
  OK(cuMemsetD8_v2(managed, 3, size));
  CHECK(*reinterpret_cast<char*>(managed) == 3 && attribute(managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
  CHECK(attribute(managed, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_DEVICE);

  std::vector<char> host(size);
  OK(cuMemHostRegister_v2(host.data(), size, 0));
  CHECK(cuMemHostRegister_v2(&host[1], 1, 0) == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  CUstream stream = new_stream();
  OK(cuMemAllocAsync(&pool, size, stream));
  CHECK(!attribute(pool, CU_POINTER_ATTRIBUTE_CONTEXT));
  CHECK(!attribute(pool, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE));
  OK(cuMemcpyAsync(pool, managed, size, stream));
  OK(cuMemcpyAsync(at(host.data()), pool, size, stream));
  CHECK(host[0] == 0);
  OK(cuMemFreeAsync(pool, stream));
  OK(cuStreamSynchronize(stream));
  CHECK(host[0] == 3);
  OK(cuMemHostUnregister(host.data()));
}

void virtual_memory() {
  start();
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t unit;
  CUdeviceptr base;
  OK(cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  OK(cuMemAddressReserve(&base, 3 * unit, 0, 0, 0));
  for (const CUdeviceptr address : {base, base + unit}) {
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, unit, &properties, 0));
    OK(cuMemMap(address, unit, 0, handle, 0));
    OK(cuMemRelease(handle));
  }
  CHECK(cuMemsetD8_v2(base, 0, 1) == CUDA_ERROR_INVALID_VALUE);
  OK(cuMemSetAccess(base, 2 * unit, &access, 1));
  fill(base + unit - 1, 9);
  CHECK(peek(base + unit) == 9 && attribute(base + unit, CU_POINTER_ATTRIBUTE_RANGE_SIZE) == 3 * unit);
  CHECK(cuMemsetD8_v2(base, 0, 2 * unit + 1) == CUDA_ERROR_INVALID_VALUE);
  const unsigned on = 1;
  CHECK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base) == CUDA_ERROR_NOT_SUPPORTED);
  OK(cuMemUnmap(base, 2 * unit));
  OK(cuMemAddressFree(base, 3 * unit));
}

void copies_are_late() {
  start();
  CUstream stream = new_stream();
  CUevent event;
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const CUdeviceptr device = new_device();
  char *from = new_pinned(1), *to = new_pinned(0), *later = new_pinned(0);
  OK(cuMemcpyAsync(device, at(from), size, stream));
  OK(cuMemcpyAsync(at(to), device, size, stream));
  OK(cuEventRecord(event, stream));
  OK(cuMemcpyAsync(at(later), device, size, stream));
  from[0] = 2;
  CHECK(cuEventQuery(event) == CUDA_ERROR_NOT_READY && to[0] == 0);
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) CHECK(to[0] == 0);
  CHECK(to[0] == 2 && to[size - 1] == 1 && later[0] == 0);

  const CudaDoubleCounts seen = counts();
  CHECK(seen.copies[CUDA_DOUBLE_H2D] == 1 && seen.bytes[CUDA_DOUBLE_D2H] == 2 * size &&
        seen.most_in_flight == 3);
  CHECK(seen.first_ns[CUDA_DOUBLE_H2D] > 0 &&
        seen.first_ns[CUDA_DOUBLE_H2D] <= seen.last_ns[CUDA_DOUBLE_D2H]);
  CHECK(seen.streams == 1 && seen.events == 1 && seen.pinned_bytes == 3 * size && seen.pageable_copies == 0);
  cuda_double_reset_counts();
  CHECK(counts().copies[CUDA_DOUBLE_H2D] == 0 && counts().streams == 1);
}

void synchronous_calls_are_late() {
  start();
  const CUdeviceptr device = new_device();
  fill(device, 1);
  char value = 2;
  OK(cuMemcpy(device, at(&value), 1));
  value = 3;
  CHECK(peek(device) == 1 && cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY);
  OK(cuMemcpyAsync(at(&value), device, 1, new_stream(CU_STREAM_DEFAULT)));
  CHECK(value == 2);

  OK(cuMemsetD8_v2(device, 4, size));
  CHECK(peek(device) == 2);
  const unsigned on = 1;
  OK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
  CHECK(peek(device) == 4);
  OK(cuMemsetD8_v2(device, 5, size));
  CHECK(peek(device) == 5);
}

void strided_copies() {
  start();
  const CUdeviceptr device = new_device();
  fill(device, 0);
  CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                     .srcHost = "abcdef",
                     .srcPitch = 2,
                     .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                     .dstDevice = device,
                     .dstPitch = 499,
                     .WidthInBytes = 2,
                     .Height = 3};
  OK(cuMemcpy2DAsync_v2(&copy, nullptr));
  for (const size_t pitch : {size_t{1}, size_t{500}, size_t{1} << 31}) {
    CUDA_MEMCPY2D bad = copy;
    bad.dstPitch = pitch;
    CHECK(cuMemcpy2DAsync_v2(&bad, nullptr) == CUDA_ERROR_INVALID_VALUE);
  }
  copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
          .srcDevice = device,
          .srcPitch = 499,
          .dstXInBytes = 2,
          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
          .dstDevice = device,
          .dstPitch = 499,
          .WidthInBytes = 2,
          .Height = 2};
  OK(cuMemcpy2DAsync_v2(&copy, nullptr));
  OK(cuStreamSynchronize(CU_STREAM_LEGACY));
  CHECK(peek(device + 4) == 0 && peek(device + 501) == 'c' && peek(device + 999) == 'f');
  CHECK(counts().copies_2d == 2);
}

void contexts_end() {
  CUcontext primary = start(), first, second;
  const CUdeviceptr device = new_device();
  new_pinned(0);
  CUstream stream = new_stream();
  cuda_double_fail_context();
  CHECK(cuStreamQuery(stream) == CUDA_ERROR_ILLEGAL_ADDRESS &&
        cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
  OK(cuDevicePrimaryCtxReset_v2(0));
  CHECK(!attribute(device, CU_POINTER_ATTRIBUTE_BUFFER_ID) && counts().streams + counts().pinned_bytes == 0);
  CHECK(start() == primary && new_device());
  OK(cuCtxCreate_v2(&first, 0, 1));
  OK(cuCtxDestroy_v2(first));
  OK(cuCtxCreate_v2(&second, 0, 0));
  CHECK(first == second);
}

void threads_have_their_own_stacks() {
  CUcontext context = start();
  const auto work = [&](char value) {
    CUcontext current;
    CHECK(cuCtxGetCurrent(&current) == CUDA_SUCCESS && !current);
    OK(cuCtxPushCurrent_v2(context));
    for (size_t round = 0; round < 2000; ++round) {
      const CUdeviceptr device = new_device(size + round * value);
      fill(device, value);
      CHECK(peek(device + size - 1) == value);
      OK(cuMemFree_v2(device));
    }
  };
  const std::jthread one(work, 1), other(work, 2);
}

void ipc() {
  const Exporter exporter;
  start();
  const auto first = exporter.ask(Exporter::allocate);
  CUdeviceptr mapping, again;
  OK(open_handle(&mapping, first.handle));
  OK(open_handle(&again, first.handle));
  OK(cuIpcCloseMemHandle(again));
  CHECK(again == mapping && peek(mapping + size - 1) == 7);
  fill(mapping, 8);
  CHECK(exporter.ask(Exporter::inspect).first_byte == 8);

  CUcontext other;
  for (const int device : {0, 1}) {
    OK(cuCtxCreate_v2(&other, 0, device));
    CHECK(open_handle(&again, first.handle) == (device == 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS));
    OK(cuCtxDestroy_v2(other));
  }
  CHECK(counts().ipc_opens == 3 && counts().mappings == 1 && counts().stale_mappings == 0);

  CHECK(exporter.ask(Exporter::release).available == first.available && counts().stale_mappings == 1);
  OK(cuIpcCloseMemHandle(mapping));
  CHECK(exporter.ask(Exporter::inspect).available == first.available + size);
  const auto second = exporter.ask(Exporter::allocate);
  CHECK(second.address == first.address && open_handle(&again, first.handle) == CUDA_ERROR_INVALID_HANDLE);
  OK(open_handle(&again, second.handle));

  CUipcMemHandle own;
  OK(cuIpcGetMemHandle(&own, new_device()));
  CHECK(open_handle(&again, own) == CUDA_ERROR_INVALID_CONTEXT);
}

void refusals() {
  const Exporter exporter;
  ::setenv("CUDA_DOUBLE", "no_ipc,no_peer_access,no_pinning,seed=5,devices=1", 1);
  start();
  CUipcMemHandle handle = exporter.ask(Exporter::allocate).handle;
  CUdeviceptr mapping;
  CUdevice device;
  CHECK(open_handle(&mapping, handle) == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  CHECK(cuIpcGetMemHandle(&handle, new_device()) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(cuMemHostRegister_v2(&handle, sizeof handle, 0) == CUDA_ERROR_OPERATING_SYSTEM);
  CHECK(cuDeviceGet(&device, 1) == CUDA_ERROR_INVALID_DEVICE);
}

void host_access() {
  start();
  std::signal(SIGSEGV, [](int) { ::_exit(0); });
  *reinterpret_cast<volatile char*>(new_device()) = 1;
  CHECK(false);
}

void no_context() {
  OK(cuInit(0));
  new_device();
}

void empty_stack() {
  OK(cuInit(0));
  cuCtxPopCurrent_v2(nullptr);
}

void reset_context() {
  start();
  OK(cuDevicePrimaryCtxReset_v2(0));
  new_device();
}

void foreign_stream() {
  CUcontext context = start();
  CUstream stream = new_stream();
  OK(cuCtxCreate_v2(&context, 0, 0));
  cuStreamQuery(stream);
}

void event_of_reset_context() {
  start();
  CUevent event;
  OK(cuEventCreate(&event, 0));
  OK(cuDevicePrimaryCtxReset_v2(0));
  start();
  cuEventQuery(event);
}

void overlap() {
  start();
  const CUdeviceptr device = new_device();
  cuMemcpy(device, device + 9, 10);
}

void early_free() {
  start();
  const CUdeviceptr device = new_device();
  OK(cuMemcpyAsync(device, new_device(), size, new_stream()));
  cuMemFree_v2(device);
}

void early_close() {
  const Exporter exporter;
  start();
  CUdeviceptr mapping;
  OK(open_handle(&mapping, exporter.ask(Exporter::allocate).handle));
  OK(cuMemcpyAsync(new_device(), mapping, size, new_stream()));
  cuIpcCloseMemHandle(mapping);
}

void stale_mapping() {
  const Exporter exporter;
  start();
  CUdeviceptr mapping;
  OK(open_handle(&mapping, exporter.ask(Exporter::allocate).handle));
  OK(cuMemcpyAsync(new_device(), mapping, size, new_stream()));
  exporter.ask(Exporter::release);
  cuCtxSynchronize();
}

void unknown_option() {
  ::setenv("CUDA_DOUBLE", "no_such", 1);
  cuInit(0);
}

// With a `breach`, the case must abort with those words.
bool passes(const char* name, void (*body)(), const char* breach = nullptr) {
  int ends[2], status;
  CHECK(::pipe(ends) == 0);
  const int child = ::fork();
  if (child == 0) {
    ::dup2(ends[1], STDERR_FILENO);
    body();
    ::_exit(0);
  }
  ::close(ends[1]);
  std::string output;
  for (char next; ::read(ends[0], &next, 1) == 1;) output += next;
  ::close(ends[0]);
  CHECK(::waitpid(child, &status, 0) == child);
  const bool has_aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
  if (breach ? has_aborted && output.find(breach) != std::string::npos : status == 0 && output.empty())
    return true;
  std::fprintf(stderr, "%s failed with wait status %d: %s\n", name, status, output.c_str());
  return false;
}

}  // namespace

int main() {
  ::unsetenv("CUDA_DOUBLE");
  int failures = 0;
#define PASSES(body) failures += !passes(#body, body)
#define ABORTS(body, breach) failures += !passes(#body, body, breach)
  PASSES(device_memory);
  PASSES(host_access);
  PASSES(managed_pool_and_registered_memory);
  PASSES(virtual_memory);
  PASSES(copies_are_late);
  PASSES(synchronous_calls_are_late);
  PASSES(strided_copies);
  PASSES(contexts_end);
  PASSES(threads_have_their_own_stacks);
  PASSES(ipc);
  PASSES(refusals);
  ABORTS(no_context, "cuMemAlloc_v2: the thread has no current context");
  ABORTS(empty_stack, "stack of contexts is empty");
  ABORTS(reset_context, "destroyed or reset");
  ABORTS(foreign_stream, "not of the current context");
  ABORTS(event_of_reset_context, "the event or its context has been destroyed");
  ABORTS(overlap, "overlap");
  ABORTS(early_free, "cuMemFree_v2: a pending copy");
  ABORTS(early_close, "cuIpcCloseMemHandle: a pending copy");
  ABORTS(stale_mapping, "exporter has freed");
  ABORTS(unknown_option, "unknown item");
  return failures > 0;
}
