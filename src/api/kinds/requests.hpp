// Requests as arguments.
#pragma once

#include "api/kinds/handles.hpp"
#include "api/kinds/numbers.hpp"
#include "api/kinds/statuses.hpp"

namespace weft::api {

// A request that is already complete. Unlike a null RequestPtr, it carries a status.
RequestPtr completed_request(State& state, const Status& status);

class OutRequest {
 public:
  // If the request fails, the error goes to the handler of `owner`: the call's communicator, window or file.
  OutRequest(State& state, Arg<void*> pointer, NamedObject* owner)
      : state_(state), pointer_(pointer.value), owner_(owner) {
    if (!pointer_) [[unlikely]]
      reject_null(pointer.name);
  }
  OutRequest(State& state, Arg<void*> pointer, NamedObject& owner) : OutRequest(state, pointer, &owner) {}

  void set_owner(NamedObject* owner) { owner_ = owner; }

  // A null `work` is an operation that has already completed.
  void operator=(RequestPtr work) const {
    if (!work) return write(state_.requests.complete());
    RequestSlot& slot = add(RequestSlot::Use::plain);
    std::construct_at(&slot.work, std::move(work));  // `slot.work` is null, and an assignment would test that
    state_.endpoint().progress_thread.expect_work();
  }

  void set_persistent(std::unique_ptr<Persistent> persistent) const {
    add(RequestSlot::Use::inactive).persistent = std::move(persistent);
  }
  // Makes a persistent request. Each MPI_Start calls `start` as it would Persistent::start. `start` must hold
  // Refs to all that it uses.
  template <class Start>
  void on_each_start(Start start, bool is_receive = false) const {
    struct Repeated final : Persistent {
      Repeated(Start&& given, bool receives) : function(std::move(given)) {
        reuses_request = true;
        is_receive = receives;
      }
      [[gnu::flatten]] RequestPtr start(RequestPtr previous) override {
        return function(std::move(previous));
      }
      Start function;
    };
    set_persistent(std::make_unique<Repeated>(std::move(start), is_receive));
  }

  RequestSlot& add(RequestSlot::Use use) const {
    const Handle handle = state_.requests.add(use, owner_);
    RequestSlot& slot = state_.requests.at(handle);
    slot.site = state_.progress().trail().recent(0).site;
    write(handle);
    return slot;
  }

 private:
  friend class Form;

  explicit OutRequest(State& state) : state_(state) {}
  void write(Handle handle) const { abi.encoding(HandleKind::request).write(pointer_, 0, handle); }

  State& state_;
  void* pointer_ = nullptr;
  NamedObject* owner_ = nullptr;
};

// Tells a collective's body whether it was called in the blocking, nonblocking or persistent form.
class Form {
 public:
  static Form blocking(State& state) { return {Mode::blocking, OutRequest(state)}; }
  static Form nonblocking(OutRequest pointer) { return {Mode::nonblocking, pointer}; }
  // The entry point checks the info argument, but no hint affects a collective.
  static Form persistent(const Info&, OutRequest pointer) { return {Mode::persistent, pointer}; }

  enum class Mode : std::uint8_t { blocking, nonblocking, persistent };

  Mode mode;
  OutRequest request;  // unless blocking
};

// An array of requests, in which null handles are allowed. Each is checked on access.
class Requests {
 public:
  // Whether completing a request also frees it.
  enum Access : std::uint8_t { inspect, consume };

  Requests(State& state, Arg<const void*> array, int length, Access access)
      : table_(state.requests), array_(array), length_(length), access_(access) {
    if (!array.value && length > 0) [[unlikely]]
      reject_null(array.name, ErrorClass::request);
  }

  int size() const { return length_; }
  bool is_consumed() const { return access_ == consume; }
  Handle handle(int index) const { return abi.encoding(HandleKind::request).read(array_.value, index); }

  // Null for MPI_REQUEST_NULL.
  [[gnu::always_inline]] RequestSlot* find(int index) const {
    const Handle given = handle(index);
    RequestSlot* slot = table_.find(given);
    if (!slot && given != abi.request_null) [[unlikely]]
      reject(index);
    return slot;
  }
  RequestSlot& at(int index) const {
    RequestSlot* slot = find(index);
    if (!slot) reject(index);
    return *slot;
  }

  // Frees a request whose operation is complete or has been detached.
  void remove(int index) const {
    if (handle(index) != table_.complete()) table_.remove(handle(index));
    set_null(index);
  }
  // Frees the requests that have succeeded, from `first` on, or makes them inactive if they are persistent.
  // Returns the index of the first other request.
  int remove_finished(int first) const;
  void set_null(int index) const {
    abi.encoding(HandleKind::request).write(const_cast<void*>(array_.value), index, abi.request_null);
  }

 private:
  [[noreturn, gnu::cold]] void reject(int index) const;
  template <class Stored>
  int remove_finished(int first) const;

  RequestTable& table_;
  Arg<const void*> array_;
  int length_;
  Access access_;
};

// The callbacks of a generalized request.
struct RequestFunctions {
  std::function<int(UserStatus status)> query;
  std::function<int()> free;
  std::function<int(bool is_complete)> cancel;
};

}  // namespace weft::api
