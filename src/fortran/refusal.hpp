// Errors that the Fortran layer finds itself, before it makes the C call.
#pragma once

#include <map>
#include <mutex>
#include <new>
#include <string>

#include "fortran/arguments.hpp"

namespace weft::fortran {

// Thrown in place of making the C call.
struct Refusal {
  int error_class;
  std::string reason;
};

// The error code for the Refusal or std::bad_alloc being handled. Any other exception is rethrown.
[[gnu::cold]] inline int code_of_refusal(const char* call) try {
  try {
    throw;
  } catch (const Refusal& refusal) {
    static std::mutex mutex;
    static auto& codes = *new std::map<std::string, int>;  // by text, so that repeated errors share a code
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] = codes.try_emplace(call + (": " + refusal.reason), refusal.error_class);
    if (is_new && PMPI_Add_error_code(refusal.error_class, &entry->second) == MPI_SUCCESS)
      PMPI_Add_error_string(entry->second, entry->first.c_str());
    return entry->second;
  }
} catch (const std::bad_alloc&) {
  return MPI_ERR_NO_MEM;
}

// Gives that code to the error handler of `object`, and to the caller.
template <class Handle>
[[gnu::cold, gnu::noinline]] void raise_refusal(const char* call, int (*call_errhandler)(Handle, int),
                                                Handle object, int* ierror) {
  const int code = code_of_refusal(call);
  call_errhandler(object, code);
  if (ierror) *ierror = code;
}

}  // namespace weft::fortran
