// Turns an exception that reaches an entry point into an error code and a call of the error handler.
#pragma once

#include <exception>
#include <optional>
#include <string_view>

#include "api/state.hpp"

namespace weft::api {

// An Error that also chooses the error handler or the error code.
class Failure : public Error {
 public:
  explicit Failure(const Error& error) : Error(error) {}

  Ref<NamedObject> owner;        // whose handler to invoke, if not that of the call's own object
  std::optional<int> code;       // the code to return, if a user's callback chose it
  std::optional<int> cause;      // with MPI_ERR_IN_STATUS, the request's code, which the handler gets
  bool is_from_program = false;  // raised by MPI_*_call_errhandler, which itself succeeds
};

// Throws unless `code`, which the user's callback named `function` returned, is MPI_SUCCESS.
void check_user_code(int code, const char* function);

// Sends the errors of `action` to the handler of `owner`, which need not have a handle yet.
template <class Action>
auto with_errhandler_of(NamedObject& owner, const Action& action) {
  const Ref<NamedObject> kept(&owner);
  try {
    return action();
  } catch (const Failure&) {
    throw;
  } catch (const Error& error) {
    Failure failure(error);
    failure.owner = kept;
    throw failure;
  }
}

// Both invoke the error handler of `object`, or the default one if `object` is no valid handle, and return
// the error code. They must be called while `caught` is being handled, and work when out of memory.
[[gnu::cold]] int raise_error(State& state, const char* call, const std::exception& caught, HandleKind kind,
                              Handle object);
// For `lockless` calls, which do not hold the process lock.
[[gnu::cold]] int raise_with_lock(State& state, const char* call, const std::exception& caught,
                                  HandleKind kind, Handle object);
// True if the handler is MPI_ERRORS_ARE_FATAL or MPI_ERRORS_ABORT. A null `object` selects the default one.
bool errors_end_job(State& state, const NamedObject* object);

// A new error code of the error's class, for which MPI_Error_string returns the error's message.
int error_code_for(State& state, const Error& error);

// In a job that tolerates faults, makes abort_job end only the processes of `object`, which may be null.
void limit_abort(State& state, const NamedObject* object, int exit_status);
[[noreturn]] void abort_job(State& state, int exit_status, std::string_view message);

}  // namespace weft::api
