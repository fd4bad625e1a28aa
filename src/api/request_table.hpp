// The table behind MPI_Request handles. Requests are made and freed with every message, so they are stored in
// the table itself and not as separate objects.
#pragma once

#include "api/named_object.hpp"
#include "p2p/request.hpp"

namespace weft::api {

// The arguments of a persistent request, from which each MPI_Start begins a new operation.
class Persistent {
 public:
  virtual ~Persistent() = default;

  // Returns null if the operation completes at once. Must not block. `previous` is null, or with
  // `reuses_request` what the last start returned, which is done.
  virtual RequestPtr start(RequestPtr previous) = 0;

  bool reuses_request = false;
  bool is_receive = false;
};

// Keep no reference to a slot across a wait: another thread may grow the table meanwhile.
struct RequestSlot {
  // `plain` is an ordinary nonblocking operation. A persistent request is `inactive` or `started`.
  enum class Use : std::uint8_t { none, plain, inactive, started, generalized };

  bool is_active() const { return use != Use::inactive; }
  bool is_done() const { return !work || work->is_done(); }
  bool has_started_and_succeeded() const { return use == Use::started && (!work || work->has_succeeded()); }
  void make_inactive() {
    use = Use::inactive;
    if (!persistent->reuses_request) work = nullptr;
  }

  RequestPtr work;  // null if the operation was complete at once; an inactive request may keep its last
  Ref<NamedObject> owner;  // whose error handler gets the errors
  std::unique_ptr<Persistent> persistent;
  const void* site = nullptr;  // of the call that made it, for the warning in MPI_Finalize
  std::uint32_t next_unused = 0;
  Use use = Use::none;
};

class RequestTable : NonMovable {
 public:
  RequestTable() : first_(abi.encoding(HandleKind::request).first), slots_(1) {
    slots_.front().use = RequestSlot::Use::plain;
  }

  // The one handle, never freed, for all operations that completed as they started.
  Handle complete() const { return first_; }

  RequestSlot* find(Handle handle) {
    const auto index = static_cast<std::size_t>(handle - first_);
    return index < slots_.size() && slots_[index].use != RequestSlot::Use::none ? &slots_[index] : nullptr;
  }
  RequestSlot& at(Handle handle) { return slots_[handle - first_]; }

  // Includes the unused slots, but not that of complete().
  std::span<RequestSlot> slots() { return std::span(slots_).subspan(1); }

  Handle add(RequestSlot::Use use, NamedObject* owner) {
    if (first_unused_ == 0) [[unlikely]]
      grow();
    const std::uint32_t index = first_unused_;
    RequestSlot& slot = slots_[index];
    first_unused_ = slot.next_unused;
    assert(slot.use == RequestSlot::Use::none && !slot.work && !slot.owner);
    slot.use = use;
    std::construct_at(&slot.owner, owner);  // `owner` is null, and an assignment would test that
    return first_ + index;
  }

  // The slot's `work` must be complete or null, and its `persistent` null.
  void remove(Handle handle) {
    RequestSlot& slot = at(handle);
    assert(handle != complete() && slot.use != RequestSlot::Use::none && !slot.persistent);
    slot.use = RequestSlot::Use::none;
    slot.next_unused = first_unused_;
    first_unused_ = static_cast<std::uint32_t>(handle - first_);
    slot.work = nullptr;
    slot.owner = nullptr;
  }

 private:
  [[gnu::noinline]] void grow() {
    if (slots_.size() == max_handles) reject_out_of_handles();
    slots_.emplace_back();
    first_unused_ = static_cast<std::uint32_t>(slots_.size() - 1);
  }

  const Handle first_;
  std::uint32_t first_unused_ = 0;
  std::vector<RequestSlot> slots_;
};

}  // namespace weft::api
