// What a program can ask about the binary interface, and handles and statuses in Fortran's form.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

template <class... Arguments>
void reject_fortran_change(State&, const Arguments&...) {
  fail(ErrorClass::abi, "Weft's Fortran types are fixed; MPI_Abi_get_fortran_info describes them");
}

inline int handle_to_int(State&, HandleKind kind, Arg<Handle> handle) {
  return abi.encoding(kind).to_int(handle.value);
}
inline Handle handle_from_int(State&, HandleKind kind, int number) {
  return abi.encoding(kind).from_int(number);
}

}  // namespace weft::api::calls
