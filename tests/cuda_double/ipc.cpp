// IPC handles. An importer opens the exporter's memfd as /proc/PID/fd/N, which Yama does not restrict, and
// maps the allocation and its export record.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <string>

#include "double.hpp"

namespace cuda_double {
namespace {

constexpr std::uint64_t handle_magic = 0x656c62756f645543;

struct Handle {
  std::uint64_t magic;
  Id exporter;  // the memfd's inode, since a process id may be used again
  Id buffer_id;
  std::uint64_t record_offset, offset, size;
  std::int32_t process, file;
  std::int64_t device;
};

Id own_inode() {
  struct stat status {};
  ::fstat(driver().arena.file(), &status);
  return status.st_ino;
}

ExportRecord* take_record() {
  Driver& state = driver();
  if (state.free_records.empty() && state.records_used < Arena::most_records)
    return state.arena.records() + state.records_used++;
  if (state.free_records.empty()) collect_freed_exports();
  require(!state.free_records.empty(), "a million exported allocations are alive or still mapped");
  ExportRecord* record = state.free_records.back();
  state.free_records.pop_back();
  return record;
}

// Negative if the exporter has ended or cannot be seen.
int open_file_of(const Handle& handle) {
  const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || status.st_ino != handle.exporter) return -1;
  return ::open(path.c_str(), O_RDWR | O_CLOEXEC);
}

char* map_range(int file, size_t offset, size_t size) {
  const size_t slack = offset % ::getpagesize();
  void* pages = ::mmap(nullptr, slack + size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset - slack);
  require(pages != MAP_FAILED, "cannot map the exporter's memory; are mappings never closed?");
  return static_cast<char*>(pages) + slack;
}

void unmap_range(void* start, size_t size) {
  const size_t slack = reinterpret_cast<Address>(start) % ::getpagesize();
  ::munmap(static_cast<char*>(start) - slack, slack + size);
}

// Only one context on each device may open the handles that come from one device of a process.
bool is_taken_by_another_context(const Handle& handle, const Context& context) {
  for (const Context& other : driver().contexts) {
    if (&other == &context || other.device != context.device || !other.is_alive) continue;
    const auto& imports = driver().imports;
    for (auto each = imports.lower_bound({handle.exporter, 0, nullptr});
         each != imports.end() && std::get<0>(each->first) == handle.exporter; ++each)
      if (std::get<2>(each->first) == &other && allocation_at(each->second)->device == handle.device)
        return true;
  }
  return false;
}

CUresult add_import(const Handle& handle, Context& context) {
  const int file = open_file_of(handle);
  if (file < 0) return CUDA_ERROR_MAP_FAILED;
  const Address start = driver().arena.take(handle.size);
  require(start != 0, "IPC mappings have used up the device addresses");
  Allocation& mapping = add({Kind::imported, start, handle.size, map_range(file, handle.offset, handle.size),
                             &context, static_cast<int>(handle.device)});
  mapping.record =
      reinterpret_cast<ExportRecord*>(map_range(file, handle.record_offset, sizeof(ExportRecord)));
  ::close(file);
  mapping.exporter = handle.exporter;
  mapping.exported_id = handle.buffer_id;
  ++mapping.record->mappings;
  driver().imports[{handle.exporter, handle.buffer_id, &context}] = start;
  return CUDA_SUCCESS;
}

}  // namespace

// Memory that is mapped elsewhere stays taken on its device. Its bytes need not be kept, as no copy may use
// them.
void end_export(const Allocation& allocation) {
  allocation.record->buffer_id = 0;
  if (allocation.record->mappings == 0) return driver().free_records.push_back(allocation.record);
  driver().freed_exports.push_back({allocation.record, allocation.device, allocation.size});
  driver().used[allocation.device] += allocation.size;
}

void collect_freed_exports() {
  std::erase_if(driver().freed_exports, [](const Driver::FreedExport& freed) {
    if (freed.record->mappings > 0) return false;
    driver().used[freed.device] -= freed.size;
    driver().free_records.push_back(freed.record);
    return true;
  });
}

void end_import(const Allocation& allocation) {
  driver().imports.erase({allocation.exporter, allocation.exported_id, allocation.context});
  --allocation.record->mappings;
  unmap_range(allocation.record, sizeof(ExportRecord));
  unmap_range(allocation.bytes, allocation.size);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  ENTER_CONTEXT();
  if (driver().options.no_ipc) return CUDA_ERROR_NOT_SUPPORTED;
  Allocation* found = allocation_at(address);
  if (!found || found->kind != Kind::device) return CUDA_ERROR_INVALID_VALUE;
  require(found->start == address, "the address is not the start of its allocation");
  if (!found->record) {
    found->record = take_record();
    found->record->buffer_id = found->id;
  }
  const Arena& arena = driver().arena;
  *handle = std::bit_cast<CUipcMemHandle>(
      Handle{handle_magic, own_inode(), found->id, (found->record - arena.records()) * sizeof(ExportRecord),
             arena.offset_of(address), found->size, ::getpid(), arena.file(), found->device});
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  ENTER_CONTEXT();
  const auto opened = std::bit_cast<Handle>(handle);
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  require(opened.magic == handle_magic, "the handle does not come from cuIpcGetMemHandle");
  if (opened.exporter == own_inode() || is_taken_by_another_context(opened, context))
    return CUDA_ERROR_INVALID_CONTEXT;
  if (driver().options.no_peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const std::tuple key{opened.exporter, opened.buffer_id, &context};
  if (!driver().imports.contains(key))
    if (const CUresult result = add_import(opened, context); result != CUDA_SUCCESS) return result;
  Allocation& mapping = *allocation_at(driver().imports.at(key));
  if (mapping.is_stale()) {
    if (mapping.opens == 0) release(mapping);
    return CUDA_ERROR_INVALID_HANDLE;
  }
  ++mapping.opens;
  ++driver().counts.ipc_opens;
  *address = mapping.start;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  ENTER_CONTEXT();
  Allocation* found = allocation_at(address);
  require(found && found->kind == Kind::imported && found->start == address,
          "the address is not that of an open IPC mapping");
  require(found->context == &context, "the mapping is not of the current context");
  if (--found->opens == 0) release(*found);
  return CUDA_SUCCESS;
}
