// The requests that the user holds. They come and go with every message, so they lie in the table itself.
#pragma once

#include <memory>
#include <vector>

#include "api/subject.hpp"
#include "p2p/request.hpp"

namespace weft::api {

// The description of an operation that MPI_Start begins again and again.
class Persistent {
 public:
  virtual ~Persistent() = default;

  // Null if the operation is complete at once. It must not wait.
  virtual RequestPtr start() = 0;
};

// The table may grow whenever the lock is let go, so a reference to a slot must not be kept over a wait.
struct RequestSlot {
  enum class Use : std::uint8_t { none, plain, inactive, started, generalized };

  bool is_active() const { return use != Use::inactive; }
  bool is_done() const { return !work || work->is_done(); }

  RequestPtr work;  // null if the operation was complete at once
  Ref<Subject> owner;
  std::unique_ptr<Persistent> persistent;
  std::uint32_t next_unused = 0;
  Use use = Use::none;
};

class RequestTable : Pinned {
 public:
  RequestTable();

  // Stands for every operation that was complete at once, and is never freed.
  Handle complete() const { return first_; }

  RequestSlot* find(Handle handle) {
    const auto index = static_cast<std::size_t>(handle - first_);
    return index < slots_.size() && slots_[index].use != RequestSlot::Use::none ? &slots_[index] : nullptr;
  }
  RequestSlot& at(Handle handle) { return slots_[handle - first_]; }

  Handle add(RequestSlot::Use use, Subject* owner) {
    if (first_unused_ == 0) [[unlikely]]
      grow();
    const std::uint32_t index = first_unused_;
    RequestSlot& slot = slots_[index];
    first_unused_ = slot.next_unused;
    slot.use = use;
    std::construct_at(&slot.owner, owner);  // it is null, which an assignment would test
    return first_ + index;
  }

  // The work must be done or gone, and `persistent` null.
  void remove(Handle handle) {
    RequestSlot& slot = at(handle);
    slot.use = RequestSlot::Use::none;
    slot.next_unused = first_unused_;
    first_unused_ = static_cast<std::uint32_t>(handle - first_);
    slot.work = nullptr;
    slot.owner = nullptr;
  }

 private:
  void grow();

  const Handle first_;
  std::uint32_t first_unused_ = 0;
  std::vector<RequestSlot> slots_;
};

}  // namespace weft::api
