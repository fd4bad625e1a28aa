// Allocations of device, managed and pinned memory, and their attributes.
#include <cstdlib>
#include <cstring>

#include "double.hpp"

namespace cuda_double {
namespace {

CUresult allocate(Address* address, size_t size, Kind kind, Context& context) {
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  Allocation made{kind, 0, size, nullptr, kind == Kind::pool ? nullptr : &context, context.device};
  if (made.uses_device_memory()) {
    if (has_room(context.device, size)) made.start = driver().arena.take(size);
    if (made.start) made.bytes = driver().arena.bytes_of(made.start);
  } else if (void* host = nullptr;
             size <= device_size && ::posix_memalign(&host, Arena::granule, size) == 0) {
    made.start = reinterpret_cast<Address>(host);
    made.bytes = static_cast<char*>(host);
  }
  if (!made.start) return CUDA_ERROR_OUT_OF_MEMORY;
  fill_with_garbage(add(made));
  *address = made.start;
  return CUDA_SUCCESS;
}

Allocation& allocation_to_free(Address address, bool is_host) {
  Allocation* found = allocation_at(address);
  require(found && found->start == address, "the address is not the start of a live allocation");
  const Kind kind = found->kind;
  require(
      is_host ? kind == Kind::pinned : kind == Kind::device || kind == Kind::pool || kind == Kind::managed,
      "this call does not free that kind of memory");
  return *found;
}

template <class Value>
void store(void* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

}  // namespace

Allocation* allocation_at(Address address) {
  auto found = driver().allocations.upper_bound(address);
  if (found == driver().allocations.begin()) return nullptr;
  --found;
  return address < found->second.end() ? &found->second : nullptr;
}

bool has_allocation(Address start, size_t size) {
  const auto next = driver().allocations.lower_bound(start);
  return allocation_at(start) || (next != driver().allocations.end() && next->first - start < size);
}

Allocation& add(const Allocation& allocation) {
  const auto [entry, is_new] = driver().allocations.emplace(allocation.start, allocation);
  require(is_new, "host memory was freed while it was registered");
  entry->second.id = next_id();
  if (allocation.uses_device_memory()) driver().used[allocation.device] += allocation.size;
  return entry->second;
}

void release(Allocation& allocation) {
  require(!is_in_use(allocation), "a pending copy still uses the memory");
  Arena& arena = driver().arena;
  const Address start = allocation.start;
  if (allocation.uses_device_memory()) driver().used[allocation.device] -= allocation.size;
  if (allocation.record) allocation.kind == Kind::imported ? end_import(allocation) : end_export(allocation);
  switch (allocation.kind) {
    case Kind::device:
    case Kind::pool:
    case Kind::imported: arena.give_back(start, allocation.size); break;
    case Kind::vmm: arena.back_with(arena.file(), arena.offset_of(start), start, allocation.size); break;
    case Kind::managed:
    case Kind::pinned: std::free(allocation.bytes); break;
    case Kind::registered: break;
  }
  driver().allocations.erase(start);
}

bool has_room(int device, size_t size) {
  if (size > device_size - driver().used[device]) collect_freed_exports();
  return size <= device_size - driver().used[device];
}

// Of a large allocation only the ends, so that the pages between cost nothing until they are used.
void fill_with_garbage(const Allocation& allocation) {
  const int garbage = 0x81 + static_cast<int>(allocation.id % 113);
  const size_t part = allocation.size <= (1 << 20) ? allocation.size : 64 << 10;
  std::memset(allocation.bytes, garbage, part);
  if (part < allocation.size) std::memset(allocation.bytes + allocation.size - part, garbage, part);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemGetInfo_v2(size_t* available, size_t* total) {
  ENTER_CONTEXT();
  collect_freed_exports();
  *available = device_size - driver().used[context.device];
  *total = device_size;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  ENTER_CONTEXT();
  return allocate(address, size, Kind::device, context);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate(address, size, Kind::managed, context);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  ENTER_CONTEXT();
  stream_of(stream, context);
  return allocate(address, size, Kind::pool, context);
}

// It "may" synchronize, so it waits for no non-blocking stream, and for pool memory it never does.
CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER_CONTEXT();
  if (!address) return CUDA_SUCCESS;
  Allocation& allocation = allocation_to_free(address, false);
  if (allocation.kind != Kind::pool) synchronize_legacy_streams();
  release(allocation);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  ENTER_CONTEXT();
  Stream& order = stream_of(stream, context);
  if (!address) return CUDA_SUCCESS;
  Allocation& allocation = allocation_to_free(address, false);
  if (is_in_use(allocation)) synchronize(order);
  release(allocation);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  if (flags > (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED))
    return CUDA_ERROR_INVALID_VALUE;
  Address address = 0;
  const CUresult result = allocate(&address, size, Kind::pinned, context);
  *pointer = reinterpret_cast<void*>(address);
  return result;
}

CUresult cuMemFreeHost(void* pointer) {
  ENTER_CONTEXT();
  if (!pointer) return CUDA_SUCCESS;
  synchronize_legacy_streams();
  release(allocation_to_free(reinterpret_cast<Address>(pointer), true));
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  const auto start = reinterpret_cast<Address>(pointer);
  if (!pointer || size == 0 || driver().arena.contains(start) ||
      flags > (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
    return CUDA_ERROR_INVALID_VALUE;
  if (driver().options.no_pinning) return CUDA_ERROR_OPERATING_SYSTEM;
  if (has_allocation(start, size)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  add({Kind::registered, start, size, static_cast<char*>(pointer), &context, context.device});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* pointer) {
  ENTER_CONTEXT();
  Allocation* found = allocation_at(reinterpret_cast<Address>(pointer));
  if (!found || found->kind != Kind::registered) return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  require(found->bytes == pointer, "the address is not the one that was registered");
  synchronize_legacy_streams();
  release(*found);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  ENTER();
  const Allocation* found = allocation_at(address);
  const Allocation unknown{Kind::registered, 0, 0, nullptr, nullptr, CU_DEVICE_INVALID};
  const Allocation& memory = found ? *found : unknown;
  const unsigned type = memory.is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  const auto range =
      memory.kind == Kind::vmm ? reservation_at(address) : std::pair(memory.start, memory.size);
  for (unsigned index = 0; index < count; ++index) {
    void* value = values[index];
    switch (attributes[index]) {
      case CU_POINTER_ATTRIBUTE_CONTEXT: store(value, memory.context); break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: store(value, found ? type : 0); break;
      case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: store<unsigned>(value, memory.syncs_memops); break;
      case CU_POINTER_ATTRIBUTE_BUFFER_ID: store(value, memory.id); break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: store<unsigned>(value, memory.kind == Kind::managed); break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: store(value, memory.device); break;
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        store<unsigned>(value, memory.kind == Kind::device);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: store(value, range.first); break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: store(value, range.second); break;
      default: require(false, "the double does not know this attribute");
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER();
  Allocation* found = allocation_at(address);
  if (!found || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
  if (found->kind == Kind::vmm) return CUDA_ERROR_NOT_SUPPORTED;
  found->syncs_memops = *static_cast<const unsigned*>(value) != 0;
  if (found->syncs_memops && is_in_use(*found)) synchronize_legacy_streams();
  return CUDA_SUCCESS;
}
