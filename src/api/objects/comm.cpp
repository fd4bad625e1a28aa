#include "api/objects/comm.hpp"

#include <string_view>

#include "api/kinds/handles.hpp"

namespace weft::api {
namespace {

// The standard's communicator assertions. Weft would gain nothing from them, so it only stores them.
constexpr std::string_view comm_assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

}  // namespace

Ref<CommObject> CommObject::child(CommunicatorRef communicator, const Info& info) const {
  if (!communicator) return nullptr;
  auto made = make_ref<CommObject>(std::move(communicator));
  made->errhandler = errhandler;
  made->session = session;
  made->apply_hints(info);
  return made;
}

Communicator& CommObject::intra() const {
  if (engine->is_inter())
    fail(ErrorClass::comm, "this call needs an intracommunicator, but got {}", engine->label());
  return *engine;
}

Communicator& CommObject::inter() const {
  if (!engine->is_inter())
    fail(ErrorClass::comm, "this call needs an intercommunicator, but got {}", engine->label());
  return *engine;
}

void CommObject::apply_hints(const Info& info) {
  if (info.items().empty()) return;
  for (const std::string_view key : comm_assertions)
    hints.set(key, info.flag(key, hints.flag(key)) ? "true" : "false");
}

Info CommObject::hints_in_use() const {
  Info used = hints;
  for (const std::string_view key : comm_assertions)
    if (std::ssize(key) >= abi.max_info_key)
      used.erase(key);  // the program could not pass it to MPI_Info_get
    else if (!used.get(key))
      used.set(key, "false");
  used.set("mpi_memory_alloc_kinds", memory_kinds);
  return used;
}

Ref<ErrhandlerObject> decode::errhandler_for(State& state, HandleKind kind, Arg<Handle> given) {
  if (given.value == abi.errhandler_null) return nullptr;
  auto& handler = object<ErrhandlerObject>(state, given);
  handler.check_kind(kind);
  return Ref(&handler);
}

}  // namespace weft::api
