// The Driver for CUDA.
#include <fmt/format.h>

#include <set>

#include "gpu/cuda/api.hpp"
#include "os/loaded_library.hpp"

namespace weft::gpu::cuda {
namespace {

class CudaDriver final : public Driver, Functions {
 public:
  explicit CudaDriver(const std::string& path) : Functions{}, path_(path) {
    cuPointerGetAttributes = library_.optional("cuPointerGetAttributes");
  }

 private:
  // The query fails before the program has initialised CUDA, and while it exits.
  std::optional<Allocation> allocation_at(Address address) override {
    using enum Attribute;
    static constexpr Attribute wanted[] = {memory_type, is_managed,  is_legacy_ipc_capable,
                                           sync_memops, range_start, range_size,
                                           buffer_id,   context,     device_ordinal};
    Allocation found;
    MemoryType type = MemoryType::unknown;
    unsigned managed = 0, exportable = 0, blocking = 0;
    void* values[] = {&type,       &managed,  &exportable,    &blocking,    &found.start,
                      &found.size, &found.id, &found.context, &found.device};
    if (!cuPointerGetAttributes ||
        cuPointerGetAttributes(std::size(wanted), wanted, values, address) != success ||
        type == MemoryType::unknown)
      return std::nullopt;
    found.is_on_device = type == MemoryType::device || managed != 0;
    found.is_exportable = exportable != 0;
    found.has_blocking_copies = blocking != 0;
    if (found.is_on_device && !cuIpcCloseMemHandle) find_functions();
    return found;
  }

  // Only for device memory, so that a program with an old driver can still send from the host.
  void find_functions() {
#define WEFT_FIND(name, ...) name = library_.required(#name);
    WEFT_CUDA_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
    cuCtxSetFlags = library_.optional("cuCtxSetFlags");
  }

  // Retaining the primary context also starts it again after a reset. One reference is kept.
  ContextHandle context_on(int device) override {
    ContextHandle context{};
    int current_device = -1;
    if (cuCtxGetCurrent(&context) == success && context != ContextHandle::none &&
        cuCtxGetDevice(&current_device) == success && current_device == device)
      return context;
    check(cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
    if (!retained_.insert(device).second) cuDevicePrimaryCtxRelease_v2(device);
    return context;
  }

  // In the relaxed mode, Weft's calls do not spoil a graph that the program is capturing.
  bool enter(ContextHandle context) override {
    if (cuCtxPushCurrent_v2(context) != success) return false;
    if (depth_++ == 0) cuThreadExchangeStreamCaptureMode(&capture_mode_);
    return true;
  }
  void leave() override {
    if (--depth_ == 0) cuThreadExchangeStreamCaptureMode(&capture_mode_);
    ContextHandle popped{};
    cuCtxPopCurrent_v2(&popped);
  }

  // Memory without a context has no such attribute, so there the whole current context is changed.
  bool make_copies_block(const Allocation& allocation) override {
    const unsigned yes = 1;
    if (allocation.context != ContextHandle::none)
      return cuPointerSetAttribute(&yes, Attribute::sync_memops, allocation.start) == success;
    unsigned flags = 0;
    return cuCtxSetFlags && cuCtxGetFlags(&flags) == success && (flags & context_sync_memops) == 0 &&
           cuCtxSetFlags(flags | context_sync_memops) == success;
  }
  bool is_default_stream_idle() override { return cuStreamQuery(legacy_stream) != not_ready; }

  // Some copies run as kernels, which are not to queue behind the program's. The driver clamps the priority.
  StreamHandle make_stream() override {
    constexpr int most_urgent = -100;
    StreamHandle stream{};
    check(cuStreamCreateWithPriority(&stream, non_blocking_stream, most_urgent),
          "cuStreamCreateWithPriority");
    return stream;
  }
  EventHandle make_event() override {
    EventHandle event{};
    check(cuEventCreate(&event, event_without_timing), "cuEventCreate");
    return event;
  }
  void destroy(StreamHandle stream) override { cuStreamDestroy_v2(stream); }
  void destroy(EventHandle event) override { cuEventDestroy_v2(event); }

  bool start_copy(const RowCopy& rows, StreamHandle stream) override {
    const auto end = [](Address address, Size stride) {
      return Copy2d::End{.address = address, .pitch = static_cast<std::size_t>(stride)};
    };
    const Copy2d copy{end(rows.from, rows.from_stride), end(rows.to, rows.to_stride),
                      static_cast<std::size_t>(rows.length), static_cast<std::size_t>(rows.count)};
    if (rows.count > 1 && std::min(rows.from_stride, rows.to_stride) < rows.length) return false;
    const Result result = rows.count > 1 ? cuMemcpy2DAsync_v2(&copy, stream)
                                         : cuMemcpyAsync(rows.to, rows.from, copy.width, stream);
    return result != invalid_value && check(result, "cuMemcpyAsync");
  }
  void record(EventHandle event, StreamHandle stream) override {
    check(cuEventRecord(event, stream), "cuEventRecord");
  }
  bool has_happened(EventHandle event) override {
    const Result result = cuEventQuery(event);
    return result != not_ready && check(result, "cuEventQuery");
  }
  void wait_for(StreamHandle stream) override { check(cuStreamSynchronize(stream), "cuStreamSynchronize"); }

  std::byte* allocate_pinned(Size size) override {
    void* start = nullptr;
    check(cuMemHostAlloc(&start, size, 0), "cuMemHostAlloc");
    return static_cast<std::byte*>(start);
  }
  void free_pinned(std::byte* start) override { cuMemFreeHost(start); }
  void pin(MutableBytes memory) override { cuMemHostRegister_v2(memory.data(), memory.size(), 0); }
  void unpin(std::byte* start) override { cuMemHostUnregister(start); }

  std::optional<IpcHandle> export_handle(Address start) override {
    IpcHandle handle{};
    return cuIpcGetMemHandle(&handle, start) == success ? std::optional(handle) : std::nullopt;
  }
  std::optional<Address> open_handle(const IpcHandle& handle) override {
    Address start = 0;
    if (cuIpcOpenMemHandle_v2(&start, handle, lazy_peer_access) != success) return std::nullopt;
    return start;
  }
  void close_handle(Address start) override { cuIpcCloseMemHandle(start); }

  // Codes from 700 to 799 mostly tell of a kernel that has failed, after which every call fails.
  bool check(Result result, const char* call) {
    if (result == success) return true;
    const char* text = nullptr;
    cuGetErrorString(result, &text);
    end_job(fmt::format("CUDA's {} failed on a GPU buffer: {} (error {}){}", call,
                        text ? text : "no reason given", static_cast<int>(result),
                        result / 100 == 7 ? ". One of the program's own kernels has probably failed earlier; "
                                            "run it under compute-sanitizer"
                                          : ""));
    return false;
  }

  const std::string path_;
  const os::LoadedLibrary library_{path_.c_str(), "the NVIDIA driver"};
  std::set<int> retained_;
  int depth_ = 0;
  int capture_mode_ = relaxed_capture;  // the program's, while `depth_` is above 0
};

}  // namespace
}  // namespace weft::gpu::cuda

std::unique_ptr<weft::gpu::Driver> weft::gpu::open_cuda(const std::string& path) {
  return std::make_unique<cuda::CudaDriver>(path);
}
