// Datatypes as arguments. Most bodies see only the engine's Datatype, and these classes manage its handle.
#pragma once

#include "api/kinds/handles.hpp"

namespace weft::api {

// A predefined type gets a DatatypeObject only when its name or its attributes are used.
struct DatatypeObject final : NamedObject {
  static constexpr HandleKind kind = HandleKind::datatype;

  explicit DatatypeObject(const Datatype& type) : NamedObject(kind), engine(&type) {}
  ~DatatypeObject() override;

  const TypeRef engine;
};

// Gives the user a reference to `type`, which the user must free. A type that has a handle keeps it.
DatatypeObject& acquire_handle(State& state, const Datatype& type);

// A handle for passing a datatype to a callback, since the program may have freed its own handle.
class ScopedTypeHandle : NonMovable {
 public:
  ScopedTypeHandle(State& state, const Datatype& type)
      : state_(state), object_(acquire_handle(state, type)) {}
  ~ScopedTypeHandle() { state_.table(HandleKind::datatype).release(object_); }

  DatatypeObject& object() const { return object_; }
  Handle handle() const { return object_.handle(); }

 private:
  State& state_;
  DatatypeObject& object_;
};

namespace decode {

// The slow path of datatype(): derived types, and the predefined ones that guess() misses.
const Datatype& uncommon_datatype(State& state, Handle value, const char* name);

inline const Datatype& datatype(State& state, Arg<Handle> given) {
  const auto row = type_handles.guess(given.value);
  if (row.handle == given.value) [[likely]]
    return Datatype::predefined(row.id);
  return uncommon_datatype(state, given.value, given.name);
}

DatatypeObject& datatype_object(State& state, Arg<Handle> given);
InOut<DatatypeObject> inout_datatype(State& state, Arg<void*> pointer);

}  // namespace decode

class OutType {
 public:
  OutType(State& state, Arg<void*> pointer, Size index = 0);

  void operator=(const Datatype& type) const;
  void operator=(const TypeRef& type) const { *this = *type; }

 private:
  State& state_;
  void* array_;
  Size index_;
};

// An input array of datatypes, each decoded and checked on access.
class Types {
 public:
  Types(State& state, Arg<const void*> array) : state_(state), handles_(HandleKind::datatype, array) {}

  const Datatype& operator[](Size index) const { return decode::datatype(state_, handles_[index]); }

 private:
  State& state_;
  Handles handles_;
};

class OutTypes {
 public:
  OutTypes(State& state, Arg<void*> array, Size length) : state_(state), array_(array), length_(length) {}

  Size size() const { return length_; }
  OutType operator[](Size index) const { return {state_, array_, index}; }

 private:
  State& state_;
  Arg<void*> array_;
  Size length_;
};

}  // namespace weft::api
