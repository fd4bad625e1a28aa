// Contexts, and each thread's stack of them.
#include <algorithm>
#include <utility>

#include "double.hpp"

namespace cuda_double {
namespace {

// It has no destructor, because exit handlers run after those of thread-local objects.
struct ContextStack {
  Context* entries[64];
  size_t depth;

  Context* top() const { return depth > 0 ? entries[depth - 1] : nullptr; }
  void push(Context& context) {
    require(depth < std::size(entries), "the thread pushes contexts and does not pop them");
    entries[depth++] = &context;
  }
};

thread_local ContextStack stack;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

Context& context_of(CUcontext handle) {
  auto& contexts = driver().contexts;
  const auto found =
      std::ranges::find_if(contexts, [&](Context& each) { return handle_of(&each) == handle; });
  require(found != contexts.end(), "the handle is not that of a context");
  require(found->is_alive, "the context has been destroyed or reset");
  return *found;
}

void start(Context& context) {
  context.is_alive = true;
  context.has_failed = false;
  context.legacy_stream = add_stream(context, Stream::legacy);
}

void destroy(Context& context) {
  if (!context.is_alive) return;
  synchronize(context);
  synchronize_legacy_streams();
  const auto is_owned = [&](const auto& entry) { return entry.second.context == &context; };
  auto& allocations = driver().allocations;
  for (auto next = allocations.begin(); next != allocations.end();)
    if (auto& entry = *next++; is_owned(entry)) release(entry.second);
  std::erase_if(driver().streams, is_owned);
  std::erase_if(driver().events, is_owned);
  context.is_alive = false;
}

}  // namespace

Context& current_context() {
  require(stack.depth > 0, "the thread has no current context");
  return context_of(handle_of(stack.top()));
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  ENTER();
  if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  Context& context = driver().contexts[device];
  if (!context.is_alive) start(context);
  ++context.retains;
  *handle = handle_of(&context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  ENTER();
  if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  Context& context = driver().contexts[device];
  require(context.retains > 0, "the primary context is released more often than it was retained");
  if (--context.retains == 0) destroy(context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  ENTER();
  if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  destroy(driver().contexts[device]);
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned, CUdevice device) {
  ENTER();
  if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  auto& contexts = driver().contexts;
  const auto dead =
      std::ranges::find_if(contexts, [](const Context& each) { return !each.is_primary && !each.is_alive; });
  Context& context = dead != contexts.end() ? *dead : contexts.emplace_back();
  context.device = device;
  start(context);
  stack.push(context);
  *handle = handle_of(&context);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  ENTER();
  Context& context = context_of(handle);
  require(!context.is_primary, "a primary context can only be released or reset");
  destroy(context);
  if (stack.top() == &context) --stack.depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  ENTER();
  stack.push(context_of(handle));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  ENTER();
  require(stack.depth > 0, "the thread's stack of contexts is empty");
  if (handle) *handle = handle_of(stack.top());
  --stack.depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  ENTER();
  if (stack.depth > 0) --stack.depth;
  if (handle) stack.push(context_of(handle));
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  ENTER();
  *handle = handle_of(stack.top());
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  ENTER();
  *device = current_context().device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned* flags) {
  ENTER();
  *flags = current_context().flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags) {
  ENTER();
  current_context().flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  ENTER_CONTEXT();
  synchronize(context);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  ENTER();
  if (*mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

void cuda_double_fail_context() {
  const std::lock_guard lock(driver().mutex);
  driver().call = __func__;
  Context& context = current_context();
  context.has_failed = true;
  synchronize(context);
}
