// Virtual memory management: reserved addresses, and physical allocations mapped into them.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "double.hpp"

namespace cuda_double {
namespace {

constexpr size_t vmm_granularity = 2 << 20;

bool is_granular(size_t size) { return size > 0 && size % vmm_granularity == 0; }

bool is_valid(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE && is_device(location.id);
}

bool is_reserved(Address start, size_t size) {
  const auto [first, length] = reservation_at(start);
  return length > 0 && size <= first + length - start;
}

bool is_whole_mappings(Address start, size_t size) {
  return size > 0 && is_mapped(start, size, 0) && allocation_at(start)->start == start &&
         allocation_at(start + size - 1)->end() == start + size;
}

}  // namespace

std::pair<Address, size_t> reservation_at(Address address) {
  auto found = driver().reservations.upper_bound(address);
  if (found == driver().reservations.begin() || (--found)->first + found->second <= address) return {};
  return *found;
}

bool is_mapped(Address start, size_t size, unsigned devices) {
  if (!is_reserved(start, size)) return false;
  for (Address next = start; next < start + size;) {
    const Allocation* mapping = allocation_at(next);
    if (!mapping || (mapping->devices_with_access & devices) != devices) return false;
    next = mapping->end();
  }
  return true;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags) {
  ENTER();
  if (!is_valid(properties->location)) return CUDA_ERROR_INVALID_VALUE;
  *size = vmm_granularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr,
                             unsigned long long flags) {
  ENTER();
  if (!is_granular(size) || (alignment & (alignment - 1)) != 0 || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  *address = driver().arena.take(size, std::max(alignment, vmm_granularity));
  if (!*address) return CUDA_ERROR_OUT_OF_MEMORY;
  driver().reservations[*address] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  ENTER();
  if (size == 0 || reservation_at(address) != std::pair(address, size) || has_allocation(address, size))
    return CUDA_ERROR_INVALID_VALUE;
  driver().reservations.erase(address);
  driver().arena.give_back(address, size);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  ENTER();
  if (!is_granular(size) || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
      !is_valid(properties->location) || flags != 0)
    return CUDA_ERROR_INVALID_VALUE;
  if (!has_room(properties->location.id, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  const int file = ::memfd_create("cuda double", MFD_CLOEXEC);
  require(file >= 0 && ::ftruncate(file, size) == 0, "cannot make a file for device memory");
  *handle = next_id();
  driver().physical[*handle] = {file, properties->location.id, size};
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER();
  require(driver().physical.contains(handle), "the handle has been released, or never existed");
  ::close(driver().physical.at(handle).file);
  driver().physical.erase(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  ENTER();
  require(driver().physical.contains(handle), "the handle has been released, or never existed");
  Driver::Physical& physical = driver().physical.at(handle);
  if (!is_granular(address) || !is_granular(size) || size > physical.size || offset != 0 || flags != 0 ||
      !is_reserved(address, size) || has_allocation(address, size))
    return CUDA_ERROR_INVALID_VALUE;
  if (!has_room(physical.device, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  driver().arena.back_with(physical.file, 0, address, size);
  Allocation& mapping =
      add({Kind::vmm, address, size, driver().arena.bytes_of(address), nullptr, physical.device});
  mapping.devices_with_access = 0;
  if (physical.is_new) fill_with_garbage(mapping);
  physical.is_new = false;
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  ENTER();
  if (!is_whole_mappings(address, size)) return CUDA_ERROR_INVALID_VALUE;
  synchronize_legacy_streams();
  for (Address next = address; next < address + size;) {
    Allocation& mapping = *allocation_at(next);
    next = mapping.end();
    release(mapping);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access, size_t count) {
  ENTER();
  if (!is_whole_mappings(address, size)) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc* each = access; each != access + count; ++each) {
    if (!is_valid(each->location)) return CUDA_ERROR_INVALID_VALUE;
    const unsigned device = 1u << each->location.id;
    for (Address next = address; next < address + size; next = allocation_at(next)->end()) {
      unsigned& devices = allocation_at(next)->devices_with_access;
      devices = each->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ? devices & ~device : devices | device;
    }
  }
  return CUDA_SUCCESS;
}
