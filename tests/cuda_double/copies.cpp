// Copies and memsets, by the rules of "API synchronization behavior" in the driver's manual.
#include <algorithm>
#include <climits>
#include <cstring>
#include <ctime>

#include "double.hpp"

namespace cuda_double {
namespace {

enum class Call { synchronous, asynchronous, asynchronous_2d };

void require_fresh(const Side& side) {
  require(!side.allocation || !side.allocation->is_stale(),
          "a copy uses an IPC mapping whose exporter has freed the memory");
}

// Finds the memory of a side. False if the side leaves its allocation.
bool resolve(Side& side, const Copy& copy, const Context& context) {
  if (!side.start || __builtin_mul_overflow(copy.height - 1, side.pitch, &side.extent) ||
      __builtin_add_overflow(side.extent, copy.width, &side.extent))
    return false;
  const Allocation* allocation = side.allocation = allocation_at(side.start);
  if (!allocation) {
    require(!driver().arena.contains(side.start), "a copy uses device memory that is not allocated");
    side.bytes = reinterpret_cast<char*>(side.start);
    return true;
  }
  require_fresh(side);
  side.bytes = allocation->bytes + (side.start - allocation->start);
  if (allocation->kind == Kind::vmm) return is_mapped(side.start, side.extent, 1u << context.device);
  return side.extent <= allocation->end() - side.start;
}

// Rows that only interleave do not overlap.
bool overlaps(const Copy& copy) {
  if (copy.to.start >= copy.from.start + copy.from.extent ||
      copy.from.start >= copy.to.start + copy.to.extent)
    return false;
  for (size_t to_row = 0, from_row = 0; to_row < copy.height && from_row < copy.height;) {
    const Address to = copy.to.start + to_row * copy.to.pitch;
    const Address from = copy.from.start + from_row * copy.from.pitch;
    if (std::max(to, from) - std::min(to, from) < copy.width) return true;
    ++(to < from ? to_row : from_row);
  }
  return false;
}

void copy_rows(char* to, size_t to_pitch, const Copy& copy) {
  for (size_t row = 0; row < copy.height; ++row)
    std::memcpy(to + row * to_pitch, copy.from.bytes + row * copy.from.pitch, copy.width);
}

void stage_source(Copy& copy) {
  copy.staged.reset(new char[copy.width * copy.height]);
  copy_rows(copy.staged.get(), copy.width, copy);
  copy.from.bytes = copy.staged.get();
  copy.from.pitch = copy.width;
}

void count(const Copy& copy, Call call) {
  const int direction = copy.from.is_device() ? (copy.to.is_device() ? CUDA_DOUBLE_D2D : CUDA_DOUBLE_D2H)
                                              : (copy.to.is_device() ? CUDA_DOUBLE_H2D : CUDA_DOUBLE_H2H);
  timespec now;
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  CudaDoubleCounts& counts = driver().counts;
  counts.last_ns[direction] = now.tv_sec * 1'000'000'000LL + now.tv_nsec;
  if (counts.copies[direction]++ == 0) counts.first_ns[direction] = counts.last_ns[direction];
  counts.bytes[direction] += copy.width * copy.height;
  counts.copies_2d += call == Call::asynchronous_2d;
  counts.pageable_copies += !copy.to.allocation || !copy.from.allocation;
  counts.most_in_flight = std::max(counts.most_in_flight, ++driver().in_flight);
}

// Whether a synchronous call that names this memory returns only when its work is done.
bool makes_call_wait(const Side& side) {
  const Allocation* memory = side.allocation;
  return memory && (memory->syncs_memops || (current_context().flags & CU_CTX_SYNC_MEMOPS) != 0 ||
                    memory->is_host() || memory->kind == Kind::managed);
}

void enqueue(Copy copy, Stream& stream, bool waits) {
  copy.id = next_id();
  stream.work.push_back(std::move(copy));
  if (waits) synchronize(stream);
}

CUresult submit(Copy copy, Stream& stream, Call call) {
  if (copy.width == 0 || copy.height == 0) return CUDA_SUCCESS;
  if (!resolve(copy.to, copy, *stream.context) || !resolve(copy.from, copy, *stream.context))
    return CUDA_ERROR_INVALID_VALUE;
  require(!overlaps(copy), "the source and the destination overlap");
  const bool waits = !copy.to.allocation || (!copy.to.is_device() && !copy.from.is_device()) ||
                     (call == Call::synchronous && (makes_call_wait(copy.to) || makes_call_wait(copy.from)));
  if (!waits && !copy.from.allocation) {
    if (call == Call::synchronous) synchronize(stream);
    stage_source(copy);
  }
  count(copy, call);
  enqueue(std::move(copy), stream, waits);
  return CUDA_SUCCESS;
}

// A side of a 2-D copy, which starts at 0 if it is not valid.
Side side_of(CUmemorytype type, const void* host, Address device, size_t x, size_t y, size_t pitch,
             size_t width) {
  const Address base = type == CU_MEMORYTYPE_HOST ? reinterpret_cast<Address>(host) : device;
  const bool has_type = type == CU_MEMORYTYPE_UNIFIED ||
                        (type == CU_MEMORYTYPE_DEVICE && allocation_at(base)) ||
                        (type == CU_MEMORYTYPE_HOST && !driver().arena.contains(base));
  if (!base || !has_type || pitch > INT_MAX || width > pitch || x > pitch - width) return {};
  return {base + y * pitch + x, pitch};
}

}  // namespace

void complete(const Copy& copy, const Context& context) {
  if (copy.from.bytes) --driver().in_flight;
  if (context.has_failed) return;
  if (copy.from.bytes)
    copy_rows(copy.to.bytes, copy.to.pitch, copy);
  else
    std::memset(copy.to.bytes, copy.value, copy.width);
  require_fresh(copy.to);
  require_fresh(copy.from);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  ENTER_CONTEXT();
  return submit({{to}, {from}, size}, stream_of(nullptr, context), Call::synchronous);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER_CONTEXT();
  return submit({{to}, {from}, size}, stream_of(stream, context), Call::asynchronous);
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  ENTER_CONTEXT();
  const Side to = side_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstXInBytes, copy->dstY,
                          copy->dstPitch, copy->WidthInBytes);
  const Side from = side_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcXInBytes,
                            copy->srcY, copy->srcPitch, copy->WidthInBytes);
  return submit({to, from, copy->WidthInBytes, copy->Height}, stream_of(stream, context),
                Call::asynchronous_2d);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t size) {
  ENTER_CONTEXT();
  if (size == 0) return CUDA_SUCCESS;
  Copy fill{.to = {to}, .width = size, .value = value};
  if (!resolve(fill.to, fill, context) || !fill.to.allocation) return CUDA_ERROR_INVALID_VALUE;
  const bool waits = makes_call_wait(fill.to);
  enqueue(std::move(fill), stream_of(nullptr, context), waits);
  return CUDA_SUCCESS;
}
