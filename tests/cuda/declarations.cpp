// Compiles only if Weft's declarations of the driver agree with the toolkit's cuda.h.
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "gpu/cuda/api.hpp"

// Last, since it renames functions with macros.
#include <cuda.h>

namespace weft::gpu::cuda {

template <class Ours, class Theirs>
constexpr bool same_value(Ours ours, Theirs theirs) {
  return static_cast<long long>(ours) == static_cast<long long>(theirs);
}

static_assert(same_value(success, CUDA_SUCCESS));
static_assert(same_value(invalid_value, CUDA_ERROR_INVALID_VALUE));
static_assert(same_value(not_ready, CUDA_ERROR_NOT_READY));
static_assert(same_value(Attribute::context, CU_POINTER_ATTRIBUTE_CONTEXT));
static_assert(same_value(Attribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE));
static_assert(same_value(Attribute::sync_memops, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS));
static_assert(same_value(Attribute::buffer_id, CU_POINTER_ATTRIBUTE_BUFFER_ID));
static_assert(same_value(Attribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
static_assert(same_value(Attribute::device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
static_assert(same_value(Attribute::is_legacy_ipc_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE));
static_assert(same_value(Attribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR));
static_assert(same_value(Attribute::range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
static_assert(same_value(MemoryType::device, CU_MEMORYTYPE_DEVICE));
static_assert(same_value(MemoryType::unified, CU_MEMORYTYPE_UNIFIED));
static_assert(same_value(non_blocking_stream, CU_STREAM_NON_BLOCKING));
static_assert(same_value(event_without_timing, CU_EVENT_DISABLE_TIMING));
static_assert(same_value(lazy_peer_access, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
static_assert(same_value(context_sync_memops, CU_CTX_SYNC_MEMOPS));
static_assert(same_value(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED));

// A cast to a pointer is no constant expression, so the macro is read with an integer in the pointer's place.
namespace as_integer {
using CUstream = std::uintptr_t;
static_assert(same_value(legacy_stream, CU_STREAM_LEGACY));
}  // namespace as_integer

// Whether a type of Weft's stands for one of cuda.h.
template <class Ours, class Theirs>
constexpr bool stands_for = std::is_same_v<Ours, Theirs>;
template <class Ours, class Theirs>
constexpr bool stands_for<Ours*, Theirs*> =
    stands_for<std::remove_const_t<Ours>, std::remove_const_t<Theirs>>;

#define STANDS_FOR(Ours, Theirs)                                                     \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs)); \
  static_assert(std::is_scalar_v<Ours> == std::is_scalar_v<Theirs>);                 \
  static_assert(std::is_trivially_copyable_v<Ours>);                                 \
  template <>                                                                        \
  constexpr bool stands_for<Ours, Theirs> = true

STANDS_FOR(Result, CUresult);
STANDS_FOR(Attribute, CUpointer_attribute);
STANDS_FOR(MemoryType, CUmemorytype);
STANDS_FOR(int, CUstreamCaptureMode);
STANDS_FOR(Address, CUdeviceptr);
STANDS_FOR(ContextHandle, CUcontext);
STANDS_FOR(StreamHandle, CUstream);
STANDS_FOR(EventHandle, CUevent);
STANDS_FOR(IpcHandle, CUipcMemHandle);
STANDS_FOR(Copy2d, CUDA_MEMCPY2D);

#define SAME_FIELD(ours, theirs)                                             \
  static_assert(offsetof(Copy2d, ours) == offsetof(CUDA_MEMCPY2D, theirs) && \
                sizeof(Copy2d{}.ours) == sizeof(CUDA_MEMCPY2D::theirs))
#define SAME_END(end, prefix)               \
  SAME_FIELD(end.x, prefix##XInBytes);      \
  SAME_FIELD(end.y, prefix##Y);             \
  SAME_FIELD(end.type, prefix##MemoryType); \
  SAME_FIELD(end.host, prefix##Host);       \
  SAME_FIELD(end.address, prefix##Device);  \
  SAME_FIELD(end.array, prefix##Array);     \
  SAME_FIELD(end.pitch, prefix##Pitch)

SAME_END(from, src);
SAME_END(to, dst);
SAME_FIELD(width, WidthInBytes);
SAME_FIELD(height, Height);

template <class... Ours, class... Theirs>
constexpr bool same_parameters(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  static_assert(sizeof...(Ours) == sizeof...(Theirs));
  return (stands_for<Ours, Theirs> && ...);
}

// A name that cuda.h turns into another is the symbol of an older version of that function.
#define EXPANDED(name) #name
#define SAME_FUNCTION(name, ...)                                                          \
  static_assert(std::string_view(#name) == EXPANDED(name), #name " has a later version"); \
  static_assert(same_parameters(decltype(Functions::name){}, decltype(&::name){}), #name);

WEFT_CUDA_FUNCTIONS(SAME_FUNCTION)
WEFT_CUDA_LATER_FUNCTIONS(SAME_FUNCTION)

}  // namespace weft::gpu::cuda
