// Requests as arguments.
#pragma once

#include <memory>
#include <utility>

#include "api/kinds/handles.hpp"
#include "api/kinds/numbers.hpp"

namespace weft::api {

class OutRequest {
 public:
  // The owner's error handler gets the errors that the request ends in. It is the call's subject.
  OutRequest(State& state, Arg<void*> place, Subject* owner)
      : requests_(state.requests), place_(place.value), owner_(owner) {
    if (!place_) [[unlikely]]
      reject_null(place.name);
  }
  OutRequest(State& state, Arg<void*> place, Subject& owner) : OutRequest(state, place, &owner) {}

  void set_owner(Subject* owner) { owner_ = owner; }

  // Null stands for an operation that is complete already.
  void operator=(RequestPtr work) const {
    if (!work) return write(requests_.complete());
    RequestSlot& slot = add(RequestSlot::Use::plain);
    std::construct_at(&slot.work, std::move(work));  // it is null, which an assignment would test
  }

  void set_persistent(std::unique_ptr<Persistent> description) const {
    add(RequestSlot::Use::inactive).persistent = std::move(description);
  }
  // `start` is called by each MPI_Start, and returns a RequestPtr. It must hold Refs to what it needs.
  template <class Start>
  void on_each_start(Start start) const {
    struct Repeated final : Persistent {
      explicit Repeated(Start&& given) : function(std::move(given)) {}
      RequestPtr start() override { return function(); }
      Start function;
    };
    set_persistent(std::make_unique<Repeated>(std::move(start)));
  }

  RequestSlot& add(RequestSlot::Use use) const {
    const Handle handle = requests_.add(use, owner_);
    RequestSlot& slot = requests_.at(handle);
    write(handle);
    return slot;
  }

 private:
  friend class Form;

  explicit OutRequest(State& state) : requests_(state.requests) {}
  void write(Handle handle) const { abi.encoding(HandleKind::request).write(place_, 0, handle); }

  RequestTable& requests_;
  void* place_ = nullptr;
  Subject* owner_ = nullptr;
};

// Which of its three calls a collective's body is serving.
class Form {
 public:
  static Form blocking(State& state) { return {Mode::blocking, state.no_hints, OutRequest(state)}; }
  static Form nonblocking(State& state, OutRequest place) {
    return {Mode::nonblocking, state.no_hints, place};
  }
  static Form persistent(const Info& info, OutRequest place) { return {Mode::persistent, info, place}; }

  enum class Mode : std::uint8_t { blocking, nonblocking, persistent };

  Mode mode;
  const Info& hints;
  OutRequest request;  // unless blocking
};

// An array of requests, in which null handles are allowed. Each is checked on access.
class Requests {
 public:
  // Whether completing a request also frees it.
  enum Access : std::uint8_t { look, consume };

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

  // Frees a request whose work is done or gone.
  void remove(int index) const {
    if (handle(index) != table_.complete()) table_.remove(handle(index));
    set_null(index);
  }
  // Frees plain requests that have ended well, from `first` on, and returns the index of the first other.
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

}  // namespace weft::api
