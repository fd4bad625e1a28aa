#include "api/errors.hpp"

#include <unistd.h>

#include <cstdio>
#include <new>
#include <stdexcept>

#include "api/entry.hpp"
#include "api/error_classes.hpp"
#include "api/error_codes.hpp"
#include "bootstrap/launchers.hpp"
#include "watch/watchdog.hpp"

namespace weft::api {
namespace {

Error as_error(const std::exception& caught) {
  if (const auto* error = dynamic_cast<const Error*>(&caught)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&caught) || dynamic_cast<const std::length_error*>(&caught))
    return {ErrorClass::no_mem, "out of memory"};
  return {ErrorClass::intern, caught.what()};
}

// Errors that belong to no object go to MPI_COMM_SELF. Before MPI 4.0 they went to MPI_COMM_WORLD, and
// they still do for programs that have given MPI_COMM_SELF no handler.
Subject* default_subject(State& state) {
  return state.self && state.self->errhandler ? state.self.get() : state.world.get();
}

Subject* subject_named(State& state, HandleKind kind, Handle handle) {
  if (Object* found = state.table(kind).find(handle)) return static_cast<Subject*>(found);
  return kind == HandleKind::file ? &state.default_file : default_subject(state);
}

const ErrhandlerObject* handler_of(State& state, const Subject* subject) {
  if (!subject) subject = default_subject(state);
  return subject ? subject->errhandler.get() : nullptr;
}

std::string with_class(const Error& error) {
  return fmt::format("{} ({})", error.message(), standard_class(error.error_class()).name);
}

}  // namespace

void ErrhandlerObject::check_serves(HandleKind subject_kind) const {
  if (!is_predefined() && function.serves != subject_kind)
    fail(ErrorClass::arg, "errhandler was made for another kind of object");
}

void check_user_code(int code, const char* function) {
  if (code == abi.success) return;
  Failure failure(Error(ErrorClass::other, fmt::format("the {} returned error code {}", function, code)));
  failure.code = code;
  throw failure;
}

int error_code_for(State& state, const Error& error) {
  return state.part<ErrorCodes>().remember(error.error_class(), with_class(error));
}

bool errors_end_job(State& state, const Subject* subject) {
  const ErrhandlerObject* handler = handler_of(state, subject);
  return !handler || handler->handle() == abi.errors_are_fatal || handler->handle() == abi.errors_abort;
}

int invoke_handler(State& state, Subject* subject, int code, std::string_view message) {
  if (!subject) subject = default_subject(state);
  if (errors_end_job(state, subject)) {
    if (!state.is_running()) abort_job(state, 1, message);
    state.process().watch().fail_job(
        fmt::format("rank {}: {}", state.process().identity().self.rank, message));
  }
  const Ref<ErrhandlerObject> handler = subject->errhandler;
  const Handle handle = subject->handle() ? subject->handle() : abi.encoding(subject->handle_kind).null;
  if (handler->function.call) state.call_user([&] { handler->function.call(handle, code); });
  return code;
}

int raise_error(State& state, const char* call, const std::exception& caught, HandleKind kind,
                Handle subject) {
  const Error error = as_error(caught);
  const auto* failure = dynamic_cast<const Failure*>(&caught);
  const std::string message = fmt::format("{}: {}", call, with_class(error));
  const int code = failure && failure->code ? *failure->code
                                            : state.part<ErrorCodes>().remember(error.error_class(), message);
  Subject* owner = failure && failure->owner ? failure->owner.get() : subject_named(state, kind, subject);
  return invoke_handler(state, owner, code, message);
}

int raise_with_lock(State& state, const char* call, const std::exception& caught, HandleKind kind,
                    Handle subject) {
  const AnytimeEntry entry(state, call, nullptr);
  return raise_error(state, call, caught, kind, subject);
}

void abort_job(State& state, int exit_status, std::string_view message) {
  if (state.is_running()) state.process().watch().end_job(exit_status, message);
  std::fflush(nullptr);
  say(message);
  ::_exit(abort_status(exit_status));
}

}  // namespace weft::api
