// The part of the CUDA driver API that tests use, for C and C++, under the names that libcuda.so.1 exports. A
// program that includes it runs on the double and on the real driver. The constants and functions are lists,
// so that check_declarations.cpp compares every one of them with cuda.h.
#pragma once

#include <stddef.h>

// clang-format off
#define DRIVER_API_RESULTS(X)                       \
  X(CUDA_SUCCESS, 0)                                \
  X(CUDA_ERROR_INVALID_VALUE, 1)                    \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                    \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                  \
  X(CUDA_ERROR_DEINITIALIZED, 4)                    \
  X(CUDA_ERROR_NO_DEVICE, 100)                      \
  X(CUDA_ERROR_INVALID_DEVICE, 101)                 \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)                \
  X(CUDA_ERROR_MAP_FAILED, 205)                     \
  X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)        \
  X(CUDA_ERROR_OPERATING_SYSTEM, 304)               \
  X(CUDA_ERROR_INVALID_HANDLE, 400)                 \
  X(CUDA_ERROR_NOT_READY, 600)                      \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)           \
  X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
  X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)     \
  X(CUDA_ERROR_NOT_SUPPORTED, 801)                  \
  X(CUDA_ERROR_UNKNOWN, 999)

#define DRIVER_API_ATTRIBUTES(X)                         \
  X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                     \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
  X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                 \
  X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                   \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                  \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)              \
  X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)           \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)

#define DRIVER_API_MEMORY_TYPES(X) \
  X(CU_MEMORYTYPE_HOST, 1) X(CU_MEMORYTYPE_DEVICE, 2) X(CU_MEMORYTYPE_ARRAY, 3) X(CU_MEMORYTYPE_UNIFIED, 4)
#define DRIVER_API_CAPTURE_MODES(X) \
  X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0) X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)
#define DRIVER_API_ALLOCATION_TYPES(X) X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)
#define DRIVER_API_HANDLE_TYPES(X) X(CU_MEM_HANDLE_TYPE_NONE, 0) X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)
#define DRIVER_API_LOCATION_TYPES(X) X(CU_MEM_LOCATION_TYPE_DEVICE, 1)
#define DRIVER_API_ACCESS_FLAGS(X) X(CU_MEM_ACCESS_FLAGS_PROT_NONE, 0) X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)
#define DRIVER_API_GRANULARITIES(X) X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0) X(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1)

#define DRIVER_API_FLAGS(X)                                                                             \
  X(CU_STREAM_DEFAULT, 0) X(CU_STREAM_NON_BLOCKING, 1)                                                  \
  X(CU_EVENT_DEFAULT, 0) X(CU_EVENT_BLOCKING_SYNC, 1) X(CU_EVENT_DISABLE_TIMING, 2)                     \
  X(CU_MEMHOSTALLOC_PORTABLE, 1) X(CU_MEMHOSTALLOC_DEVICEMAP, 2) X(CU_MEMHOSTALLOC_WRITECOMBINED, 4)    \
  X(CU_MEMHOSTREGISTER_PORTABLE, 1) X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                  \
  X(CU_MEM_ATTACH_GLOBAL, 1) X(CU_MEM_ATTACH_HOST, 2) X(CU_CTX_SYNC_MEMOPS, 0x80)                       \
  X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) X(CU_IPC_HANDLE_SIZE, 64) X(CU_DEVICE_INVALID, -2)

// Each returns a CUresult.
#define DRIVER_API_FUNCTIONS(X)                                                                               \
  X(cuInit, (unsigned flags))                                                                                 \
  X(cuGetErrorName, (CUresult result, const char** name))                                                     \
  X(cuGetErrorString, (CUresult result, const char** text))                                                   \
  X(cuDeviceGet, (CUdevice* device, int ordinal))                                                             \
  X(cuDeviceGetCount, (int* count))                                                                           \
  X(cuDeviceGetName, (char* name, int size, CUdevice device))                                                 \
  X(cuDevicePrimaryCtxRetain, (CUcontext* handle, CUdevice device))                                           \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice device))                                                          \
  X(cuDevicePrimaryCtxReset_v2, (CUdevice device))                                                            \
  X(cuCtxCreate_v2, (CUcontext* handle, unsigned flags, CUdevice device))                                     \
  X(cuCtxDestroy_v2, (CUcontext handle))                                                                      \
  X(cuCtxPushCurrent_v2, (CUcontext handle))                                                                  \
  X(cuCtxPopCurrent_v2, (CUcontext* handle))                                                                  \
  X(cuCtxSetCurrent, (CUcontext handle))                                                                      \
  X(cuCtxGetCurrent, (CUcontext* handle))                                                                     \
  X(cuCtxGetDevice, (CUdevice* device))                                                                       \
  X(cuCtxGetFlags, (unsigned* flags))                                                                         \
  X(cuCtxSetFlags, (unsigned flags))                                                                          \
  X(cuCtxSynchronize, (void))                                                                                 \
  X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode* mode))                                           \
  X(cuStreamCreate, (CUstream* stream, unsigned flags))                                                       \
  X(cuStreamCreateWithPriority, (CUstream* stream, unsigned flags, int priority))                             \
  X(cuStreamDestroy_v2, (CUstream stream))                                                                    \
  X(cuStreamSynchronize, (CUstream stream))                                                                   \
  X(cuStreamQuery, (CUstream stream))                                                                         \
  X(cuEventCreate, (CUevent* event, unsigned flags))                                                          \
  X(cuEventRecord, (CUevent event, CUstream stream))                                                          \
  X(cuEventQuery, (CUevent event))                                                                            \
  X(cuEventDestroy_v2, (CUevent event))                                                                       \
  X(cuPointerGetAttributes, (unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address)) \
  X(cuPointerSetAttribute, (const void* value, CUpointer_attribute attribute, CUdeviceptr address))           \
  X(cuMemGetInfo_v2, (size_t* available, size_t* total))                                                      \
  X(cuMemAlloc_v2, (CUdeviceptr* address, size_t size))                                                       \
  X(cuMemAllocManaged, (CUdeviceptr* address, size_t size, unsigned flags))                                   \
  X(cuMemAllocAsync, (CUdeviceptr* address, size_t size, CUstream stream))                                    \
  X(cuMemFree_v2, (CUdeviceptr address))                                                                      \
  X(cuMemFreeAsync, (CUdeviceptr address, CUstream stream))                                                   \
  X(cuMemHostAlloc, (void** pointer, size_t size, unsigned flags))                                            \
  X(cuMemFreeHost, (void* pointer))                                                                           \
  X(cuMemHostRegister_v2, (void* pointer, size_t size, unsigned flags))                                       \
  X(cuMemHostUnregister, (void* pointer))                                                                     \
  X(cuMemGetAllocationGranularity,                                                                            \
    (size_t* size, const CUmemAllocationProp* properties, CUmemAllocationGranularity_flags which))            \
  X(cuMemAddressReserve,                                                                                      \
    (CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags))        \
  X(cuMemAddressFree, (CUdeviceptr address, size_t size))                                                     \
  X(cuMemCreate, (CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,   \
                  unsigned long long flags))                                                                  \
  X(cuMemRelease, (CUmemGenericAllocationHandle handle))                                                      \
  X(cuMemMap, (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,          \
               unsigned long long flags))                                                                     \
  X(cuMemUnmap, (CUdeviceptr address, size_t size))                                                           \
  X(cuMemSetAccess, (CUdeviceptr address, size_t size, const CUmemAccessDesc* access, size_t count))          \
  X(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t size))                                                \
  X(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream))                          \
  X(cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D* copy, CUstream stream))                                         \
  X(cuMemsetD8_v2, (CUdeviceptr to, unsigned char value, size_t size))                                        \
  X(cuIpcGetMemHandle, (CUipcMemHandle* handle, CUdeviceptr address))                                         \
  X(cuIpcOpenMemHandle_v2, (CUdeviceptr* address, CUipcMemHandle handle, unsigned flags))                     \
  X(cuIpcCloseMemHandle, (CUdeviceptr address))
// clang-format on

#define DRIVER_API_ENUMERATOR(name, value) name = value,
typedef enum { DRIVER_API_RESULTS(DRIVER_API_ENUMERATOR) } CUresult;
typedef enum { DRIVER_API_ATTRIBUTES(DRIVER_API_ENUMERATOR) } CUpointer_attribute;
typedef enum { DRIVER_API_MEMORY_TYPES(DRIVER_API_ENUMERATOR) } CUmemorytype;
typedef enum { DRIVER_API_CAPTURE_MODES(DRIVER_API_ENUMERATOR) } CUstreamCaptureMode;
typedef enum { DRIVER_API_ALLOCATION_TYPES(DRIVER_API_ENUMERATOR) } CUmemAllocationType;
typedef enum { DRIVER_API_HANDLE_TYPES(DRIVER_API_ENUMERATOR) } CUmemAllocationHandleType;
typedef enum { DRIVER_API_LOCATION_TYPES(DRIVER_API_ENUMERATOR) } CUmemLocationType;
typedef enum { DRIVER_API_ACCESS_FLAGS(DRIVER_API_ENUMERATOR) } CUmemAccess_flags;
typedef enum { DRIVER_API_GRANULARITIES(DRIVER_API_ENUMERATOR) } CUmemAllocationGranularity_flags;
enum { DRIVER_API_FLAGS(DRIVER_API_ENUMERATOR) };

typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st* CUcontext;
typedef struct CUstream_st* CUstream;
typedef struct CUevent_st* CUevent;
typedef struct CUarray_st* CUarray;

typedef struct {
  char reserved[CU_IPC_HANDLE_SIZE];
} CUipcMemHandle;

typedef struct {
  size_t srcXInBytes, srcY;
  CUmemorytype srcMemoryType;
  const void* srcHost;
  CUdeviceptr srcDevice;
  CUarray srcArray;
  size_t srcPitch, dstXInBytes, dstY;
  CUmemorytype dstMemoryType;
  void* dstHost;
  CUdeviceptr dstDevice;
  CUarray dstArray;
  size_t dstPitch, WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
  CUmemLocationType type;
  int id;
} CUmemLocation;

typedef struct {
  CUmemAllocationType type;
  CUmemAllocationHandleType requestedHandleTypes;
  CUmemLocation location;
  void* win32HandleMetaData;
  unsigned char allocFlags[8];  // zeros
} CUmemAllocationProp;

typedef struct {
  CUmemLocation location;
  CUmemAccess_flags flags;
} CUmemAccessDesc;

// The double's counts, for one process. Managed memory counts as device memory.
enum { CUDA_DOUBLE_H2D, CUDA_DOUBLE_D2H, CUDA_DOUBLE_D2D, CUDA_DOUBLE_H2H, CUDA_DOUBLE_DIRECTIONS };

typedef struct {
  // Since the last reset. A copy counts at its call, whether that is cuMemcpy or an asynchronous one.
  long long copies[CUDA_DOUBLE_DIRECTIONS], bytes[CUDA_DOUBLE_DIRECTIONS];
  long long first_ns[CUDA_DOUBLE_DIRECTIONS], last_ns[CUDA_DOUBLE_DIRECTIONS];  // CLOCK_MONOTONIC, or 0
  long long copies_2d, pageable_copies, most_in_flight;
  long long ipc_opens;  // that succeeded, those of a handle that was open already too
  // Now.
  long long mappings, stale_mappings;       // stale: the exporter has freed the memory
  long long streams, events, pinned_bytes;  // pinned: allocated or registered
} CudaDoubleCounts;

#ifndef DRIVER_API_TYPES_ONLY
#define CU_STREAM_LEGACY ((CUstream)1)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define DRIVER_API_PROTOTYPE(name, parameters) CUresult name parameters;
DRIVER_API_FUNCTIONS(DRIVER_API_PROTOTYPE)

// Only the double has these three, so a program that also runs on a GPU finds them with dlsym.
void cuda_double_counts(CudaDoubleCounts* counts);
void cuda_double_reset_counts(void);
// As after a kernel's fault: the current context drops its work, and gives CUDA_ERROR_ILLEGAL_ADDRESS until
// it is destroyed or reset.
void cuda_double_fail_context(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
