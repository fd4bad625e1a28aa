#include "api/kinds/handles.hpp"

#include "api/objects/datatype.hpp"

namespace weft::api {

NamedObject& decode::named_object(State& state, HandleKind kind, Arg<Handle> given) {
  if (kind == HandleKind::datatype) return datatype_object(state, given);
  if (kind == HandleKind::file && given.value == abi.file_null) return state.default_file;
  Object* found = state.table(kind).find(given.value);
  if (!found) reject_handle(kind, given.name, given.value);
  return static_cast<NamedObject&>(*found);
}

std::string_view decode::name(State& state, HandleKind kind, Arg<Handle> given) {
  if (given.value == abi.encoding(kind).null) return name_of_null(kind);
  return named_object(state, kind, given).name();
}

const Info& decode::info(State& state, Arg<Handle> given) {
  return given.value == abi.info_null ? state.no_hints : object<InfoObject>(state, given).info;
}

}  // namespace weft::api
