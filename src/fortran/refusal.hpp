// Errors that the Fortran layer finds itself, before it makes the C call.
#pragma once

#include <string>

#include "fortran/arguments.hpp"

namespace weft::fortran {

// Thrown in place of making the C call.
struct Refusal {
  int error_class;
  std::string reason;
};

// The error code for the Refusal or std::bad_alloc being handled. Any other exception is rethrown.
[[gnu::cold]] int code_of_refusal(const char* call);

// Gives that code to the error handler of `object`, and to the caller.
template <class Handle>
[[gnu::cold, gnu::noinline]] void raise_refusal(const char* call, int (*call_errhandler)(Handle, int),
                                                Handle object, int* ierror) {
  const int code = code_of_refusal(call);
  call_errhandler(object, code);
  if (ierror) *ierror = code;
}

}  // namespace weft::fortran
