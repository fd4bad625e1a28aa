// Keeps the child of a fork out of the job.
//
// The child shares the rank's sockets and shared memory, and inherits the program's exit handlers and
// destructors. So in the child the calls that finalize, or that free a communicator, window, file or name, do
// nothing. After exit(), any other call that could reach the job ends the exit handler that made it.

#include <pthread.h>

#include <cstdlib>

#include "api/state.hpp"

namespace weft::api {
namespace {

// Name prefixes of the calls that a forked child may make, because there they affect no other process.
constexpr std::string_view private_calls[] = {"MPI_Finalize",
                                              "MPI_Session_finalize",
                                              "MPI_Comm_rank",
                                              "MPI_Comm_size",
                                              "MPI_Comm_free",
                                              "MPI_Comm_disconnect",
                                              "MPI_Win_free",
                                              "MPI_File_close",
                                              "MPI_Unpublish_name",
                                              "MPI_Get_",
                                              "MPI_Query_thread",
                                              "MPI_Is_thread_main",
                                              "MPI_Type_",
                                              "MPI_Op_",
                                              "MPI_Group_",
                                              "MPI_Info_",
                                              "MPI_Err",
                                              "MPI_Free_mem",
                                              "MPI_Wti"};

class ChildGuard final : public CallObserver {
 public:
  bool is_child = false;
  std::optional<int> exit_status;  // set once the child has called exit()

 private:
  void on_enter(const Call& call) override {
    const std::string_view name = call.name;
    const auto matches = [&](std::string_view start) { return name.starts_with(start); };
    const bool is_private = std::ranges::any_of(private_calls, matches) && !matches("MPI_Get_accumulate");
    if (!exit_status || is_private) return;
    current_state().progress().leave();
    std::exit(*exit_status);  // glibc goes on with the next exit handler
  }
  void on_wait(const Waitable&) override {}
  void on_leave() override {}
} guard;

void on_child_exit(int status, void*) {
  guard.exit_status = status;
  // Exit handlers that test MPI_Finalized will then skip their MPI calls.
  if (auto& phase = current_state().world_phase; phase == State::WorldPhase::initialized)
    phase = State::WorldPhase::finalized;
}

void before_fork() {
  if (State& state = current_state(); state.is_running()) state.progress().lock_for_fork();
}

void on_fork_in_parent() {
  if (State& state = current_state(); state.is_running()) state.progress().unlock_after_fork();
}

void on_fork_in_child() {
  guard.is_child = true;
  State& state = current_state();
  if (!state.is_running()) return;
  state.progress().reset_after_fork();
  state.endpoint().progress_thread.forget();
  state.progress().observe_calls(guard);
  ::on_exit(on_child_exit, nullptr);  // registered last, so it runs before all inherited handlers
}

}  // namespace

void watch_for_forks() {
  if (::pthread_atfork(before_fork, on_fork_in_parent, on_fork_in_child) != 0)
    fail(ErrorClass::no_mem, "out of memory");
}

bool is_forked_child() { return guard.is_child; }

}  // namespace weft::api
