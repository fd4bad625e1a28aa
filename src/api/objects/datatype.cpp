#include "api/objects/datatype.hpp"

namespace weft::api {
namespace {

DatatypeObject& predefined_object(State& state, TypeId id) {
  HandleTable& table = state.table(HandleKind::datatype);
  if (Object* known = table.find(type_handles.of(id))) return static_cast<DatatypeObject&>(*known);
  const auto made = make_ref<DatatypeObject>(Datatype::predefined(id));
  made->name() = facts_of(id).name;
  table.predefine(type_handles.of(id), made);
  return *made;
}

}  // namespace

DatatypeObject::~DatatypeObject() {
  if (!engine->is_predefined() && static_cast<Handle>(engine->handle) == handle()) engine->handle = 0;
}

DatatypeObject& acquire_handle(State& state, const Datatype& type) {
  if (type.is_predefined()) return predefined_object(state, type.id());
  HandleTable& table = state.table(HandleKind::datatype);
  Ref<DatatypeObject> object(static_cast<DatatypeObject*>(table.find(static_cast<Handle>(type.handle))));
  if (!object) object = make_ref<DatatypeObject>(type);
  type.handle = static_cast<std::uintptr_t>(table.acquire(*object));
  return *object;
}

const Datatype& decode::uncommon_datatype(State& state, Handle value, const char* name) {
  if (const Object* found = state.table(HandleKind::datatype).find(value))
    return *static_cast<const DatatypeObject*>(found)->engine;
  if (const TypeId* id = type_handles.find(value)) return Datatype::predefined(*id);
  reject_handle(HandleKind::datatype, name, value);
}

DatatypeObject& decode::datatype_object(State& state, Arg<Handle> given) {
  const Datatype& type = datatype(state, given);
  return type.is_predefined() ? predefined_object(state, type.id()) : object<DatatypeObject>(state, given);
}

InOut<DatatypeObject> decode::inout_datatype(State& state, Arg<void*> pointer) {
  datatype_object(state, Handles(HandleKind::datatype, pointer)[0]);
  return {state, pointer};
}

OutType::OutType(State& state, Arg<void*> pointer, Size index)
    : state_(state), array_(pointer.value), index_(index) {
  if (!array_) reject_null(pointer.name);
  abi.encoding(HandleKind::datatype).write(array_, index_, abi.datatype_null);
}

void OutType::operator=(const Datatype& type) const {
  abi.encoding(HandleKind::datatype).write(array_, index_, acquire_handle(state_, type).handle());
}

}  // namespace weft::api
