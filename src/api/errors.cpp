#include "api/errors.hpp"

#include <cxxabi.h>

#include <cstdio>

#include "api/entry.hpp"
#include "bootstrap/launchers.hpp"
#include "watch/watchdog.hpp"

namespace weft::api {
namespace {

// Errors that belong to no object go to MPI_COMM_SELF. Before MPI 4.0 they went to MPI_COMM_WORLD, and
// they still do for programs that have given MPI_COMM_SELF no handler.
NamedObject* default_object(State& state) {
  return state.self && state.self->errhandler ? state.self.get() : state.world.get();
}

NamedObject* object_for(State& state, HandleKind kind, Handle handle) {
  if (Object* found = state.table(kind).find(handle)) return static_cast<NamedObject*>(found);
  return kind == HandleKind::file ? &state.default_file : default_object(state);
}

// "CALL: MESSAGE (CLASS)". If the heap is exhausted, the message is truncated to fit `short_`.
class ErrorText : NonMovable {
 public:
  ErrorText(std::string_view call, const Error& error) {
    const char* colon = call.empty() ? "" : ": ";
    const char* name = standard_class(error.error_class()).name;
    try {
      text_ = whole_ = fmt::format("{}{}{} ({})", call, colon, error.message(), name);
    } catch (const std::bad_alloc&) {
      text_ = {
          short_,
          fmt::format_to_n(short_, sizeof short_, "{}{}{:.300} ({})", call, colon, error.what(), name).out};
    }
  }

  std::string_view view() const { return text_; }

 private:
  std::string whole_;
  char short_[400];
  std::string_view text_;
};

[[noreturn]] void end_job_for_error(State& state, std::string_view message) {
  if (!state.is_running()) abort_job(state, 1, message);
  const int rank = state.process().identity().self.rank;
  try {
    state.process().watch().fail_job(fmt::format("rank {}: {}", rank, message));
  } catch (const std::exception&) {
    // Finding the source line needs memory and file descriptors, which may be what has run out.
    char line[500];
    abort_job(state, 1, {line, fmt::format_to_n(line, sizeof line, "rank {}: {}", rank, message).out});
  }
}

// A loop of calls that fail at once would otherwise never hear of a revocation.
void poll_after_error(State& state) try {
  state.progress().test([] { return false; });
} catch (const std::exception&) {
  // A transport's error that lasts is thrown again by the next poll.
}

// A null `object` selects the default handler.
void invoke_handler(State& state, NamedObject* object, int& code, std::string_view message) {
  if (!object) object = default_object(state);
  if (object && object->errhandler && object->errhandler->handle() == abi.errors_abort)
    limit_abort(state, object, 1);
  if (errors_end_job(state, object)) end_job_for_error(state, message);
  const Ref<ErrhandlerObject> handler = object->errhandler;
  const Handle handle = object->handle() ? object->handle() : abi.encoding(object->handle_kind).null;
  // C++ programs throw from their handlers, and expect to catch that around the MPI call.
  if (handler->function.call) state.call_unlocked([&] { handler->function.call(handle, code); });
}

}  // namespace

void ErrhandlerObject::check_kind(HandleKind object_kind) const {
  if (!is_predefined() && function.object_kind != object_kind)
    fail(ErrorClass::arg, "errhandler was made for another kind of object");
}

void check_user_code(int code, const char* function) {
  if (code == abi.success) return;
  Failure failure(Error(ErrorClass::other, fmt::format("the {} returned error code {}", function, code)));
  failure.code = code;
  throw failure;
}

void State::fail_for_user_exception() {
  try {
    throw;
  } catch (const __cxxabiv1::__forced_unwind&) {
    throw;  // pthread_exit or a cancellation
  } catch (const std::bad_alloc&) {
    throw Failure(Error(ErrorClass::no_mem, "a function of the program ran out of memory"));
  } catch (const std::exception& thrown) {
    throw Failure(Error(ErrorClass::other,
                        fmt::format("a function of the program threw a C++ exception: {}", thrown.what())));
  } catch (...) {
    throw Failure(Error(ErrorClass::other, "a function of the program threw a C++ exception"));
  }
}

int error_code_for(State& state, const Error& error) {
  return state.error_codes.remember(error.error_class(), ErrorText("", error).view());
}

bool errors_end_job(State& state, const NamedObject* object) {
  if (!object) object = default_object(state);
  const ErrhandlerObject* handler = object ? object->errhandler.get() : nullptr;
  return !handler || handler->handle() == abi.errors_are_fatal || handler->handle() == abi.errors_abort;
}

int raise_error(State& state, const char* call, const std::exception& caught, HandleKind kind,
                Handle object) {
  const auto* failure = dynamic_cast<const Failure*>(&caught);
  if (failure && failure->is_from_program) {
    int code = *failure->code;
    invoke_handler(state, failure->owner.get(), code, failure->message());
    return abi.success;
  }
  if (Checker* checker = checker_of(state)) checker->on_error();
  const Error error = current_error();
  const ErrorText text(call, error);
  if (error.is_recoverable()) poll_after_error(state);
  int code = failure && failure->code ? *failure->code
                                      : state.error_codes.remember(error.error_class(), text.view());
  NamedObject* owner = failure && failure->owner ? failure->owner.get() : object_for(state, kind, object);
  std::optional<int> cause = failure ? failure->cause : std::nullopt;
  invoke_handler(state, owner, cause ? *cause : code, text.view());
  return code;
}

int raise_with_lock(State& state, const char* call, const std::exception& caught, HandleKind kind,
                    Handle object) {
  const AnytimeEntryGuard entry(state, call, nullptr);
  return raise_error(state, call, caught, kind, object);
}

void limit_abort(State& state, const NamedObject* object, int exit_status) {
  if (!object || !state.is_running() || !state.process().identity().tolerates_faults) return;
  if (const GroupRef members = object->members())
    state.endpoint().recovery->limit_abort(*members, abort_status(exit_status));
}

void abort_job(State& state, int exit_status, std::string_view message) {
  if (state.is_running()) state.process().watch().end_job(exit_status, message);
  std::fflush(nullptr);
  say(message);
  ::_exit(abort_status(exit_status));
}

}  // namespace weft::api
