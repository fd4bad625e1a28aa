// The arguments that only one-sided calls have.
#pragma once

#include "api/kinds/numbers.hpp"
#include "api/objects/datatype.hpp"
#include "api/objects/win.hpp"

namespace weft::api::decode {

inline int target(const WinObject& win, Arg<int> given) {
  const Team& team = win.engine.communicator();
  if (static_cast<unsigned>(given.value) < static_cast<unsigned>(team.size())) [[likely]]
    return given.value;
  if (given.value != abi.proc_null)
    fail(ErrorClass::rank, "{} is {}, but the window has ranks 0 to {}", given.name, given.value,
         team.size() - 1);
  return no_process;
}

inline rma::TargetBuffer target_buffer(State& state, const WinObject& win, Arg<int> rank, Size displacement,
                                       Arg<Size> elements, Arg<Handle> type) {
  const rma::TargetBuffer buffer{target(win, rank), displacement, count(elements), &datatype(state, type)};
  if (!buffer.type->is_committed()) [[unlikely]]
    fail(ErrorClass::type, "{} is not committed; call MPI_Type_commit first", type.name);
  return buffer;
}

}  // namespace weft::api::decode
