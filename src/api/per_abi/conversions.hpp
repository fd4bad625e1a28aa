// Conversions between the C types of mpi.h and the types that bodies use.
#pragma once

#include <type_traits>

#include "api/argument.hpp"
#include "api/entry.hpp"
#include "api/errors.hpp"
#include "api/per_abi/layout.hpp"

namespace weft::api {

inline Handle to_handle(int handle) { return handle; }
inline Handle to_handle(const void* handle) { return reinterpret_cast<Handle>(handle); }

template <class C, class Value>
C to_abi(Value value) {
  if constexpr (std::is_pointer_v<C>)
    return reinterpret_cast<C>(value);
  else
    return static_cast<C>(value);
}

// The handle whose error handler gets a call's errors, whether it was passed by value or by address.
template <class Given>
Handle peek_handle(Given given) {
  if constexpr (std::is_same_v<Given, MPI_Comm*> || std::is_same_v<Given, MPI_Win*> ||
                std::is_same_v<Given, MPI_File*> || std::is_same_v<Given, MPI_Session*>)
    return given ? to_handle(*given) : 0;
  else
    return to_handle(given);
}

}  // namespace weft::api
