// A stand-in for the CUDA driver, written from its documentation.
//
// It is as unforgiving as that allows. The host faults on device memory, new memory holds garbage, and a
// freed address is the next to be handed out. A copy is only queued, and is done when a call must report it
// complete: at a synchronization, or after a few queries. A breach of the rules for contexts, streams and
// handles aborts the process with "cuda double: ...".
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include "driver_api.h"

namespace cuda_double {

using Address = CUdeviceptr;
// Buffer ids, the handles of streams and events, and the order of copies come from one counter, so none
// recurs.
using Id = std::uint64_t;

constexpr int most_devices = 16;
constexpr size_t device_size = size_t{16} << 30;

// From CUDA_DOUBLE, such as "no_ipc,seed=7", which cuInit reads.
struct Options {
  bool no_ipc = false;          // cuIpcGetMemHandle fails
  bool no_peer_access = false;  // cuIpcOpenMemHandle fails
  bool no_pinning = false;      // cuMemHostRegister fails
  int seed = 1;                 // of the number of queries that a copy takes
  int devices = 2;              // with none, cuInit fails

  static Options read();
};

struct Context {
  int device = 0;
  bool is_primary = false, is_alive = false, has_failed = false;
  int retains = 0;
  unsigned flags = 0;
  Id legacy_stream = 0;
};

// What importers see of an exported allocation.
struct ExportRecord {
  std::atomic<Id> buffer_id;  // 0 once it is freed
  std::atomic<std::int64_t> mappings;
};

// Device addresses are one PROT_NONE range. Their bytes lie in a memfd, behind the export records.
class Arena {
 public:
  static constexpr size_t size = size_t{64} << 30, most_records = 1 << 20, granule = 512;
  static constexpr size_t records_size = most_records * sizeof(ExportRecord);

  void create();
  // 0 if there is no room.
  Address take(size_t bytes, size_t alignment = granule);
  void give_back(Address start, size_t bytes);
  // Makes `file` hold the bytes of a range.
  void back_with(int file, size_t offset, Address start, size_t bytes) const;

  int file() const { return file_; }
  bool contains(Address address) const { return address - base_ < size; }
  size_t offset_of(Address address) const { return records_size + (address - base_); }
  char* bytes_of(Address address) const { return view_ + offset_of(address); }
  ExportRecord* records() const { return reinterpret_cast<ExportRecord*>(view_); }

 private:
  using Holes = std::map<Address, size_t>;
  void add_hole(Address start, size_t bytes);
  void remove_hole(Holes::iterator hole);

  int file_ = -1;
  char* view_ = nullptr;
  Address base_ = 0, last_freed_ = 0;
  Holes holes_;
  std::set<std::pair<size_t, Address>> holes_by_size_;
};

enum class Kind { device, pool, vmm, imported, managed, pinned, registered };

struct Allocation {
  Kind kind;
  Address start;
  size_t size;
  char* bytes;
  Context* context;  // none for pool and VMM memory
  int device;
  Id id = 0;
  bool syncs_memops = false;
  ExportRecord* record = nullptr;    // if exported or imported
  Id exporter = 0, exported_id = 0;  // if imported
  int opens = 0;
  unsigned devices_with_access = ~0u;

  Address end() const { return start + size; }
  bool is_host() const { return kind == Kind::pinned || kind == Kind::registered; }
  bool uses_device_memory() const { return kind == Kind::device || kind == Kind::pool || kind == Kind::vmm; }
  bool is_stale() const { return kind == Kind::imported && record->buffer_id != exported_id; }
};

// The source or destination of a copy.
struct Side {
  Address start = 0;
  size_t pitch = 0, extent = 0;
  const Allocation* allocation = nullptr;  // none for pageable memory
  char* bytes = nullptr;

  bool is_device() const { return allocation && !allocation->is_host(); }
  bool touches(const Allocation& other) const {
    return allocation && start < other.end() && other.start < start + extent;
  }
};

struct Copy {
  Side to, from;  // a memset has no source
  size_t width = 0, height = 1;
  unsigned char value = 0;
  std::unique_ptr<char[]> staged;
  Id id = 0;
};

struct Stream {
  enum Type { legacy, blocking, non_blocking };

  Context* context;
  Type type;
  bool is_destroyed = false;  // its work still has to be done
  int queries_left = 0;
  std::deque<Copy> work;

  bool has_work_before(Id end) const { return !work.empty() && work.front().id < end; }
};

struct Event {
  Context* context;
  Id stream = 0, end = 0;  // it stands for the stream's work before `end`
};

// All of it is guarded by `mutex`, but for the two flags.
struct Driver {
  std::mutex mutex;
  std::atomic<bool> is_initialized = false, is_forked = false;
  const char* call = "";
  Options options;
  std::minstd_rand random;
  Id last_id = 100;  // the first handles of streams have a meaning
  CudaDoubleCounts counts{};
  long long in_flight = 0;
  std::deque<Context> contexts;  // the primary ones first
  std::map<Id, Stream> streams;
  std::map<Id, Event> events;
  Arena arena;
  std::map<Address, Allocation> allocations;
  size_t used[most_devices]{};

  struct Physical {
    int file, device;
    size_t size;
    bool is_new = true;
  };
  std::map<Id, Physical> physical;
  std::map<Address, size_t> reservations;

  struct FreedExport {
    ExportRecord* record;
    int device;
    size_t size;
  };
  std::vector<FreedExport> freed_exports;  // still mapped elsewhere
  std::vector<ExportRecord*> free_records;
  size_t records_used = 0;
  std::map<std::tuple<Id, Id, Context*>, Address> imports;  // by exporter, its buffer id and importer
};

Driver& driver();

// The start of an entry point, and of one that needs a current context.
#define ENTER()                                                    \
  if (!driver().is_initialized) return CUDA_ERROR_NOT_INITIALIZED; \
  const std::lock_guard lock(driver().mutex);                      \
  driver().call = __func__
#define ENTER_CONTEXT()                 \
  ENTER();                              \
  Context& context = current_context(); \
  if (context.has_failed) return CUDA_ERROR_ILLEGAL_ADDRESS

inline Id next_id() { return ++driver().last_id; }
inline bool is_device(int ordinal) { return ordinal >= 0 && ordinal < driver().options.devices; }
constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// driver.cpp
void require(bool holds, const char* breach);

// contexts.cpp
Context& current_context();

// streams.cpp
Id add_stream(Context& context, Stream::Type type);
Stream& stream_of(CUstream handle, const Context& current);
void synchronize(Stream& stream);
void synchronize(const Context& context);
// Of all contexts, and with them the blocking streams.
void synchronize_legacy_streams();
bool is_in_use(const Allocation& allocation);

// copies.cpp
void complete(const Copy& copy, const Context& context);

// memory.cpp
// The allocation that holds the address, or none.
Allocation* allocation_at(Address address);
bool has_allocation(Address start, size_t size);
Allocation& add(const Allocation& allocation);
void release(Allocation& allocation);
bool has_room(int device, size_t size);
void fill_with_garbage(const Allocation& allocation);

// vmm.cpp
std::pair<Address, size_t> reservation_at(Address address);
// Whether the range lies in one reservation, and is all mapped for these devices.
bool is_mapped(Address start, size_t size, unsigned devices);

// ipc.cpp
void end_export(const Allocation& allocation);
void end_import(const Allocation& allocation);
void collect_freed_exports();

}  // namespace cuda_double
