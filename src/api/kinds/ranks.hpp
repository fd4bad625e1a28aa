// Ranks and tags as arguments. Bodies see the engine's any_source, any_tag and no_process.
#pragma once

#include "api/kinds/numbers.hpp"
#include "api/objects/comm.hpp"

namespace weft::api {

// What a body sees in place of MPI_ROOT.
inline constexpr int own_root = -4;

namespace decode {

[[noreturn, gnu::cold]] void reject_rank(const Team& team, const char* name, int value,
                                         ErrorClass error_class);

inline int destination(const CommObject& comm, Arg<int> given) {
  if (static_cast<unsigned>(given.value) < static_cast<unsigned>(comm.engine->size())) [[likely]] {
    if (given.value < 0) __builtin_unreachable();  // spares the body its test for no_process
    return given.value;
  }
  if (given.value != abi.proc_null) reject_rank(*comm.engine, given.name, given.value, ErrorClass::rank);
  return no_process;
}

inline int source(const CommObject& comm, Arg<int> given) {
  return given.value == abi.any_source ? any_source : destination(comm, given);
}

// On an intercommunicator, the result may also be own_root or no_process.
int root(const CommObject& comm, Arg<int> given);

// There is no upper bound to check, because MPI_TAG_UB is INT_MAX.
inline int tag(Arg<int> given) { return natural(given, ErrorClass::tag); }

inline int tag_or_any(Arg<int> given) { return given.value == abi.any_tag ? any_tag : tag(given); }

}  // namespace decode
}  // namespace weft::api
