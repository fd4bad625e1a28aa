// The part of the CUDA driver's interface that Weft uses, so that the build needs no toolkit.
// tests/cuda/declarations.cpp checks it against cuda.h.
#pragma once

#include "gpu/driver.hpp"

namespace weft::gpu::cuda {

enum Result : int { success = 0, invalid_value = 1, not_ready = 600 };

enum class Attribute : int {
  context = 1,
  memory_type = 2,
  sync_memops = 6,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  is_legacy_ipc_capable = 10,
  range_start = 11,
  range_size = 12,
};

enum class MemoryType : unsigned { unknown = 0, device = 2, unified = 4 };

inline constexpr StreamHandle legacy_stream{1};
inline constexpr unsigned non_blocking_stream = 1, event_without_timing = 2, lazy_peer_access = 1;
inline constexpr unsigned context_sync_memops = 0x80;
inline constexpr int relaxed_capture = 2;

struct Copy2d {
  struct End {
    std::size_t x = 0, y = 0;
    MemoryType type = MemoryType::unified;
    const void* host = nullptr;
    Address address = 0;
    const void* array = nullptr;
    std::size_t pitch = 0;
  } from, to;
  std::size_t width, height;
};

// X(symbol, parameters). Each returns a Result.
#define WEFT_CUDA_FUNCTIONS(X)                                           \
  X(cuPointerGetAttributes, unsigned, const Attribute*, void**, Address) \
  X(cuPointerSetAttribute, const void*, Attribute, Address)              \
  X(cuGetErrorString, Result, const char**)                              \
  X(cuCtxGetCurrent, ContextHandle*)                                     \
  X(cuCtxGetFlags, unsigned*)                                            \
  X(cuCtxGetDevice, int*)                                                \
  X(cuCtxPushCurrent_v2, ContextHandle)                                  \
  X(cuCtxPopCurrent_v2, ContextHandle*)                                  \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int)                       \
  X(cuDevicePrimaryCtxRelease_v2, int)                                   \
  X(cuThreadExchangeStreamCaptureMode, int*)                             \
  X(cuStreamCreateWithPriority, StreamHandle*, unsigned, int)            \
  X(cuStreamDestroy_v2, StreamHandle)                                    \
  X(cuStreamQuery, StreamHandle)                                         \
  X(cuStreamSynchronize, StreamHandle)                                   \
  X(cuEventCreate, EventHandle*, unsigned)                               \
  X(cuEventDestroy_v2, EventHandle)                                      \
  X(cuEventRecord, EventHandle, StreamHandle)                            \
  X(cuEventQuery, EventHandle)                                           \
  X(cuMemcpyAsync, Address, Address, std::size_t, StreamHandle)          \
  X(cuMemcpy2DAsync_v2, const Copy2d*, StreamHandle)                     \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                       \
  X(cuMemFreeHost, void*)                                                \
  X(cuMemHostRegister_v2, void*, std::size_t, unsigned)                  \
  X(cuMemHostUnregister, void*)                                          \
  X(cuIpcGetMemHandle, IpcHandle*, Address)                              \
  X(cuIpcOpenMemHandle_v2, Address*, IpcHandle, unsigned)                \
  X(cuIpcCloseMemHandle, Address)

// Since CUDA 12.1. Null in an older driver.
#define WEFT_CUDA_LATER_FUNCTIONS(X) X(cuCtxSetFlags, unsigned)

struct Functions {
#define WEFT_DECLARE(name, ...) Result (*name)(__VA_ARGS__);
  WEFT_CUDA_FUNCTIONS(WEFT_DECLARE)
  WEFT_CUDA_LATER_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

}  // namespace weft::gpu::cuda
