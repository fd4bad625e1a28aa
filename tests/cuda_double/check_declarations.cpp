// Compiles only if driver_api.h agrees with the toolkit's cuda.h.
#include <stddef.h>

#include <type_traits>

#define DRIVER_API_TYPES_ONLY
namespace ours {
#include "driver_api.h"
}

#include <cuda.h>
#include <cudaTypedefs.h>

// The driver still exports it, but cuda.h has moved on to a later version.
#if CUDA_VERSION >= 13000
extern "C" std::remove_pointer_t<PFN_cuCtxCreate_v3020> cuCtxCreate_v2;
#endif

// The lists are expanded here, where their names are those of cuda.h.
#define SAME_VALUE(name, value) static_assert(name == (value));
#define SAME_SIGNATURE(name, parameters) static_assert(std::is_same_v<decltype(name), CUresult parameters>);
#define SAME_SIZE(type) \
  static_assert(sizeof(type) == sizeof(ours::type) && alignof(type) == alignof(ours::type))
#define SAME_FIELD(type, field)                                         \
  static_assert(offsetof(type, field) == offsetof(ours::type, field) && \
                sizeof(type::field) == sizeof(ours::type::field))
#define SAME_ENUM(type, list) \
  SAME_SIZE(type);            \
  list(SAME_VALUE) static_assert(std::is_enum_v<type>)

DRIVER_API_FUNCTIONS(SAME_SIGNATURE)
DRIVER_API_FLAGS(SAME_VALUE)

SAME_ENUM(CUresult, DRIVER_API_RESULTS);
SAME_ENUM(CUpointer_attribute, DRIVER_API_ATTRIBUTES);
SAME_ENUM(CUmemorytype, DRIVER_API_MEMORY_TYPES);
SAME_ENUM(CUstreamCaptureMode, DRIVER_API_CAPTURE_MODES);
SAME_ENUM(CUmemAllocationType, DRIVER_API_ALLOCATION_TYPES);
SAME_ENUM(CUmemAllocationHandleType, DRIVER_API_HANDLE_TYPES);
SAME_ENUM(CUmemLocationType, DRIVER_API_LOCATION_TYPES);
SAME_ENUM(CUmemAccess_flags, DRIVER_API_ACCESS_FLAGS);
SAME_ENUM(CUmemAllocationGranularity_flags, DRIVER_API_GRANULARITIES);

static_assert(std::is_same_v<CUdevice, ours::CUdevice>);
static_assert(std::is_same_v<CUdeviceptr, ours::CUdeviceptr>);
static_assert(std::is_same_v<CUmemGenericAllocationHandle, ours::CUmemGenericAllocationHandle>);
SAME_SIZE(CUcontext);
SAME_SIZE(CUstream);
SAME_SIZE(CUevent);
SAME_SIZE(CUipcMemHandle);

SAME_SIZE(CUDA_MEMCPY2D);
SAME_FIELD(CUDA_MEMCPY2D, srcXInBytes);
SAME_FIELD(CUDA_MEMCPY2D, srcY);
SAME_FIELD(CUDA_MEMCPY2D, srcMemoryType);
SAME_FIELD(CUDA_MEMCPY2D, srcHost);
SAME_FIELD(CUDA_MEMCPY2D, srcDevice);
SAME_FIELD(CUDA_MEMCPY2D, srcArray);
SAME_FIELD(CUDA_MEMCPY2D, srcPitch);
SAME_FIELD(CUDA_MEMCPY2D, dstXInBytes);
SAME_FIELD(CUDA_MEMCPY2D, dstY);
SAME_FIELD(CUDA_MEMCPY2D, dstMemoryType);
SAME_FIELD(CUDA_MEMCPY2D, dstHost);
SAME_FIELD(CUDA_MEMCPY2D, dstDevice);
SAME_FIELD(CUDA_MEMCPY2D, dstArray);
SAME_FIELD(CUDA_MEMCPY2D, dstPitch);
SAME_FIELD(CUDA_MEMCPY2D, WidthInBytes);
SAME_FIELD(CUDA_MEMCPY2D, Height);

SAME_SIZE(CUmemLocation);
SAME_FIELD(CUmemLocation, type);
SAME_FIELD(CUmemLocation, id);

SAME_SIZE(CUmemAllocationProp);
SAME_FIELD(CUmemAllocationProp, type);
SAME_FIELD(CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(CUmemAllocationProp, location);
SAME_FIELD(CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(CUmemAllocationProp, allocFlags);

SAME_SIZE(CUmemAccessDesc);
SAME_FIELD(CUmemAccessDesc, location);
SAME_FIELD(CUmemAccessDesc, flags);
