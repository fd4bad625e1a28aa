// From an exception to the user's error handler.
#pragma once

#include <exception>
#include <optional>
#include <string_view>

#include "api/state.hpp"

namespace weft::api {

// An error that says more than the entry point could tell by itself.
class Failure : public Error {
 public:
  explicit Failure(const Error& error) : Error(error) {}

  Ref<Subject> owner;            // whose handler to invoke, if not that of the call's own subject
  std::optional<int> code;       // what to return, if a function of the user's chose it
  bool is_from_program = false;  // raised by MPI_*_call_errhandler, which itself succeeds
};

// Throws unless `code`, which `function` of the user's returned, is MPI_SUCCESS.
void check_user_code(int code, const char* function);

// Sends the errors of `action` to the handler of `owner`, which need not have a handle yet.
template <class Action>
auto on_behalf_of(Subject& owner, const Action& action) {
  const Ref<Subject> kept(&owner);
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

// Invokes the handler of `subject`, or the default one if that is no valid handle. Returns the error code.
// They must be called while `caught` is being handled, and need no memory.
[[gnu::cold]] int raise_error(State& state, const char* call, const std::exception& caught, HandleKind kind,
                              Handle subject);
[[gnu::cold]] int raise_with_lock(State& state, const char* call, const std::exception& caught,
                                  HandleKind kind, Handle subject);
bool errors_end_job(State& state, const Subject* subject);

// A code of the error's class that remembers its message.
int error_code_for(State& state, const Error& error);

[[noreturn]] void abort_job(State& state, int exit_status, std::string_view message);

}  // namespace weft::api
