// What Weft needs of a GPU's driver. cuda/ is the one implementation.
//
// An address names host or device memory alike. A call that has no way to report a failure ends the job.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/types.hpp"

namespace weft::gpu {

using Address = std::uintptr_t;
enum class ContextHandle : std::uintptr_t { none };
enum class StreamHandle : std::uintptr_t {};
enum class EventHandle : std::uintptr_t {};
using IpcHandle = std::array<std::byte, 64>;

struct Allocation {
  Address start = 0;
  Size size = 0;
  std::uint64_t id = 0;                         // never used again in this process
  ContextHandle context = ContextHandle::none;  // none for memory of a pool, which belongs to its device
  int device = 0;
  bool is_on_device = false;  // device or managed memory, and not pinned host memory
  bool is_exportable = false;
  bool has_blocking_copies = false;  // see Driver::make_copies_block
};

// A 2-D copy: `count` rows of `length` bytes.
struct RowCopy {
  Address to, from;
  Size length, count = 1, to_stride = 0, from_stride = 0;
};

class Driver : NonMovable {
 public:
  virtual ~Driver() = default;

  // Nothing for memory that the driver does not know.
  virtual std::optional<Allocation> allocation_at(Address address) = 0;
  // A context for memory that has none.
  virtual ContextHandle context_on(int device) = 0;

  // The calls below are made between these two, which leave the thread as the program had it. False if
  // the program is just destroying the context; those calls then fail.
  virtual bool enter(ContextHandle context) = 0;
  virtual void leave() = 0;

  // Makes the program's plain copies and fills of this allocation complete before they return. False if
  // that changes nothing.
  virtual bool make_copies_block(const Allocation& allocation) = 0;
  virtual bool is_default_stream_idle() = 0;

  // A stream that does not wait for the program's work.
  virtual StreamHandle make_stream() = 0;
  virtual EventHandle make_event() = 0;
  virtual void destroy(StreamHandle stream) = 0;
  virtual void destroy(EventHandle event) = 0;
  // False if the driver refuses the addresses or the strides.
  virtual bool start_copy(const RowCopy& rows, StreamHandle stream) = 0;
  virtual void record(EventHandle event, StreamHandle stream) = 0;
  virtual bool has_happened(EventHandle event) = 0;
  virtual void wait_for(StreamHandle stream) = 0;

  // Pinned host memory. Memory that `pin` has failed on still works, but slowly.
  virtual std::byte* allocate_pinned(Size size) = 0;
  virtual void free_pinned(std::byte* start) = 0;
  virtual void pin(MutableBytes memory) = 0;
  virtual void unpin(std::byte* start) = 0;

  // Nothing where the driver refuses.
  virtual std::optional<IpcHandle> export_handle(Address start) = 0;
  virtual std::optional<Address> open_handle(const IpcHandle& handle) = 0;
  virtual void close_handle(Address start) = 0;

  // Does not return.
  std::function<void(const std::string& message)> end_job;
};

// `path` is that of a libcuda which the program has loaded.
std::unique_ptr<Driver> open_cuda(const std::string& path);

}  // namespace weft::gpu
