// The interface between the library and the checker of `mpiexec --check`, which is a module that only
// WEFT_CHECK loads (tools/check/, docs/internals/check.md). All calls are made under the process lock.
#pragma once

#include "api/state.hpp"

namespace weft::api {

struct WinObject;

// A C argument of any type: an integer, an address or a Handle.
using Word = std::intptr_t;

// What the library tells the checker.
class Checker {
 public:
  // What the checker wants done with a send of the program.
  struct SendOrder {
    std::uint32_t signature;  // reaches on_match
    bool may_buffer;          // if not, the send is synchronous
  };

  virtual ~Checker() = default;

  // These two bracket each call that needs a running process. `row` is a constant that lists the kinds and
  // the names of the arguments; see row_of in spec/generator/entries.py. Nothing has checked them yet.
  virtual void on_enter(const Call& call, const char* row, std::span<const Word> arguments) noexcept = 0;
  virtual void on_leave() noexcept = 0;
  // This thread's current call has failed.
  virtual void on_error() noexcept = 0;
  // In MPI_Finalize, after the program's callbacks. Collective over MPI_COMM_WORLD.
  virtual void on_finalize() = 0;

  // Returns nothing for a send that is not the program's.
  virtual std::optional<SendOrder> on_send(const SendRequest& request) = 0;
  // These two are called inside a poll, so they must not wait.
  virtual void on_match(const ReceiveRequest& request, ProcessId sender, const Status& message) = 0;
  virtual void on_note(ProcessId sender, Bytes note) = 0;
};

// What the checker asks of the library. The functions are virtual because the library exports only MPI's
// names. The checker reads the engine's objects itself.
class CheckerHost : NonMovable {
 public:
  explicit CheckerHost(State& own) : state(own), constants(abi) {}
  virtual ~CheckerHost() = default;

  virtual Handle handle_at(HandleKind kind, const void* array, Size index) const;
  // These four return null or nothing for an argument that the call is going to reject.
  virtual Object* object(HandleKind kind, Handle handle) const;
  virtual const Datatype* datatype(Handle handle) const;
  virtual const Operation* operation(Handle handle) const;
  virtual std::optional<Buffer> buffer(const void* base, Size count, Handle type) const;
  // The buffer with its `device` filled in.
  virtual Buffer locate(const Buffer& buffer) const;

  // Sends up to 1 KiB to another checker's on_note, in order with all other messages to that process.
  virtual void send_note(ProcessId to, Bytes note) const;
  virtual void poll() const;
  // Also returns if that rank is lost.
  virtual void wait_for(Communicator& comm, int rank, FunctionRef<bool()> done) const;
  // These two are collective, but do not count as collective calls on the communicator.
  virtual void barrier(const Communicator& comm) const;
  virtual Size minimum(const Communicator& comm, Size own) const;

  // Both need an open access epoch.
  virtual Size displacement_unit(WinObject& win, int rank) const;
  virtual void complete_locally(WinObject& win) const;

  // Ends the job. `add_place` adds the source line of the current call, as for a failed call.
  [[noreturn]] virtual void end_job(const std::string& message, bool add_place) const;

  State& state;
  const Abi& constants;
  // The library's own, which the simulator replaces. The checker may drop the last reference to a datatype.
  void* (*const allocate)(std::size_t) = ::operator new;
  void (*const release)(void*) = ::operator delete;
};

// Loads the module and sets State::checker, unless that has been done.
void start_checker(State& state);

inline Checker* checker_of(State& state) {
  return state.checker && !is_forked_child() ? state.checker : nullptr;
}

}  // namespace weft::api

// The one name that the module exports.
extern "C" [[gnu::visibility("default")]] weft::api::Checker* weft_make_checker(weft::api::CheckerHost& host);
