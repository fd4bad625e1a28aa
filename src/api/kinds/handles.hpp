// Handles as arguments.
#pragma once

#include "api/state.hpp"

namespace weft::api {
namespace decode {

template <class T>
T& object(State& state, Arg<Handle> given) {
  Object* found = nullptr;
  if (T::kind == HandleKind::comm && given.value == abi.comm_world) [[likely]]
    found = state.world.get();
  else
    found = state.table(T::kind).find(given.value);
  if (!found) [[unlikely]]
    reject_handle(T::kind, given.name, given.value);
  return static_cast<T&>(*found);
}

// MPI_FILE_NULL is allowed, and gives State::default_file.
NamedObject& named_object(State& state, HandleKind kind, Arg<Handle> given);
// Also accepts a null handle, and returns a name such as "MPI_COMM_NULL".
std::string_view name(State& state, HandleKind kind, Arg<Handle> given);

}  // namespace decode

// An input array of handles.
class Handles {
 public:
  Handles(HandleKind kind, Arg<const void*> array) : array_(array), kind_(kind) {}

  Arg<Handle> operator[](Size index) const {
    if (!array_.value) reject_null(array_.name);
    return {abi.encoding(kind_).read(array_.value, index), array_.name};
  }

 private:
  Arg<const void*> array_;
  HandleKind kind_;
};

// An output handle. It is set to the null handle until an object is assigned.
template <class T>
class Out {
 public:
  Out(State& state, Arg<void*> pointer) : state_(state), pointer_(pointer.value) {
    if (!pointer_) reject_null(pointer.name);
    write(abi.encoding(T::kind).null);
  }

  void operator=(T& object) const { write(state_.table(T::kind).acquire(object)); }
  void operator=(const Ref<T>& object) const {
    if (object) *this = *object;
  }
  // For a predefined handle.
  void write(Handle handle) const { abi.encoding(T::kind).write(pointer_, 0, handle); }

 private:
  State& state_;
  void* pointer_;
};

// A valid handle that the call may free.
template <class T>
class InOut {
 public:
  InOut(State& state, Arg<void*> pointer)
      : state_(state), pointer_(pointer), object_(&decode::object<T>(state, Handles(T::kind, pointer)[0])) {}

  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

  void reject_predefined() const {
    if (object_->is_predefined())
      fail(error_class_of(T::kind), "{} is predefined, and cannot be freed", pointer_.name);
  }

  // Deletes the attributes and sets the handle to null. The object lives on while anything refers to it.
  void free() const {
    if constexpr (std::is_base_of_v<NamedObject, T>) {
      reject_predefined();
      if (object_->user_references() == 1) delete_attributes(state_, *object_);
    }
    state_.table(T::kind).release(*object_);
    abi.encoding(T::kind).write(pointer_.value, 0, abi.encoding(T::kind).null);
  }

 private:
  State& state_;
  Arg<void*> pointer_;
  Ref<T> object_;
};

}  // namespace weft::api
