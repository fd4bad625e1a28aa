// The API's state for one process. Entry points reach it through one pointer, which the simulator changes
// when it switches between processes.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "api/error_codes.hpp"
#include "api/library_watch.hpp"
#include "api/objects/comm.hpp"
#include "api/request_table.hpp"
#include "runtime/process.hpp"

namespace weft::api {

class Checker;

// Per-process state that only some calls need, such as attribute keys. It is made on first use.
class Subsystem : NonMovable {
 public:
  virtual ~Subsystem() = default;

  // Called at the end of MPI, newest subsystem first, while the process can still communicate.
  virtual void finalize(State&) {}
};

class State : NonMovable {
 public:
  enum class WorldPhase : std::uint8_t { uninitialized, initialized, finalized };

  // Makes the Process; the default joins the launcher's job.
  using ProcessFactory = std::unique_ptr<Process> (*)();

  explicit State(ProcessFactory make_process = nullptr);

  bool is_running() const { return process_.load(std::memory_order_acquire) != nullptr; }
  // These four need is_running(), which holds in every body that spec/calls does not mark `anytime`.
  Process& process() { return *owned_process_; }
  Endpoint& endpoint() { return process().endpoint(); }
  Progress& progress() { return process().progress(); }
  Messenger& messenger() { return process().messenger(); }

  // For `anytime` bodies: joins the job unless the process is running. The current call then holds the
  // process lock until it returns.
  void start_process();
  // Finalizes the subsystems and the process. Collective over the job.
  void end_process();

  HandleTable& table(HandleKind kind) { return tables_[static_cast<int>(kind)]; }

  template <class Derived>
  Derived& subsystem() {
    static constexpr char identity = 0;
    Subsystem* found = find_subsystem(&identity);
    return static_cast<Derived&>(found ? *found : add_subsystem(&identity, std::make_unique<Derived>()));
  }

  // Calls one of the user's callbacks with the process lock released.
  template <class Function>
  auto call_unlocked(const Function& function) {
    if (!is_running()) return function();
    const Progress::Unlocked unlocked(progress());
    return function();
  }
  // The same, but any C++ exception that it throws becomes a Failure.
  template <class Function>
  auto call_user(const Function& function) {
    try {
      return call_unlocked(function);
    } catch (...) {
      fail_for_user_exception();
    }
  }

 private:
  friend class AnytimeEntryGuard;
  friend class EntryGuard;

  [[noreturn, gnu::cold]] static void fail_for_user_exception();
  Subsystem* find_subsystem(const void* identity);
  Subsystem& add_subsystem(const void* identity, std::unique_ptr<Subsystem> made);

  std::atomic<Process*> process_ = nullptr;
  std::unique_ptr<Process> owned_process_;
  const ProcessFactory make_process_;
  std::recursive_mutex idle_mutex_;  // replaces the process lock while the process is not running
  bool holds_new_process_ = false;   // start_process() took the process lock; AnytimeEntryGuard releases it
  std::array<HandleTable, handle_kind_count> tables_;
  std::vector<std::pair<const void*, std::unique_ptr<Subsystem>>> subsystems_;

 public:
  Ref<CommObject> world, self;  // null outside MPI_Init and MPI_Finalize
  LibraryWatch libraries;       // raised while a buffer may be on a GPU
  RequestTable requests;
  ErrorCodes error_codes;
  AttachedBuffer attached;
  NamedObject default_file{HandleKind::file};  // holds the error handler of MPI_FILE_NULL
  const Info no_hints;

  std::atomic<WorldPhase> world_phase = WorldPhase::uninitialized;
  int open_sessions = 0;  // MPI_Finalize leaves the process running for them
  int thread_level = 0;   // of the world model, as the ABI numbers it
  std::thread::id main_thread;
  const char* other_gpu_vendor = nullptr;  // the name of a loaded GPU runtime that is not CUDA
  Checker* checker = nullptr;              // only under WEFT_CHECK
};

[[gnu::visibility("hidden")]] extern State* running_state;
inline State& current_state() { return *running_state; }

// In forked_child.cpp. The first is called when this process joins a job.
void watch_for_forks();
bool is_forked_child();

}  // namespace weft::api
