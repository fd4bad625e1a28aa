#include "api/objects/comm.hpp"

#include "api/kinds/handles.hpp"
#include "api/kinds/ranks.hpp"

namespace weft::api {

// The standard's communicator assertions. Weft would gain nothing from them, so it only stores them.
constexpr std::string_view comm_assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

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

void decode::reject_rank(const Team& team, const char* name, int value, ErrorClass error_class) {
  if (team.size() == 1) fail(error_class, "{} is {}, but {} has only rank 0", name, value, team.label());
  fail(error_class, "{} is {}, but {} has ranks 0 to {}", name, value, team.label(), team.size() - 1);
}

int decode::root(const CommObject& comm, Arg<int> given) {
  const Communicator& engine = *comm.engine;
  if (given.value >= 0 && given.value < engine.size()) return given.value;
  if (engine.is_inter() && given.value == abi.root) return own_root;
  if (engine.is_inter() && given.value == abi.proc_null) return no_process;
  reject_rank(engine, given.name, given.value, ErrorClass::root);
}

}  // namespace weft::api
