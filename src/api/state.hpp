// All that the API keeps for one process. Entry points reach it through one pointer, which a simulation
// changes as it switches between processes.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "api/error_codes.hpp"
#include "api/objects/comm.hpp"
#include "api/request_table.hpp"
#include "runtime/process.hpp"

namespace weft::api {

// What one chapter keeps per process.
class Part : Pinned {
 public:
  virtual ~Part() = default;

  // Just before the process ends, while it can still communicate. The newest part comes first.
  virtual void finalize(State&) {}
};

class State : Pinned {
 public:
  enum class WorldPhase : std::uint8_t { unborn, alive, finalized };

  // Where the process comes from, if not from a launcher.
  using Origin = std::unique_ptr<Process> (*)();

  explicit State(Origin origin = nullptr);

  bool is_running() const { return process_.load(std::memory_order_acquire) != nullptr; }
  // These need is_running(), which holds in every body that is not marked `anytime`.
  Process& process() { return *owned_process_; }
  Endpoint& endpoint() { return process().endpoint(); }
  Progress& progress() { return process().progress(); }
  Messenger& messenger() { return process().messenger(); }

  // For `anytime` bodies. It joins the job unless that has been done, and the call then holds the process
  // lock until it returns.
  void start_process();
  // Collective over the job, and final.
  void end_process();

  Table& table(HandleKind kind) { return tables_[static_cast<int>(kind)]; }

  // Made on first use.
  template <class Derived>
  Derived& part() {
    static constexpr char identity = 0;
    Part* found = find_part(&identity);
    return static_cast<Derived&>(found ? *found : add_part(&identity, std::make_unique<Derived>()));
  }

  // Runs a function of the user's, without the process lock.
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
  friend class AnytimeEntry;
  friend class Entry;

  [[noreturn, gnu::cold]] static void fail_for_user_exception();
  Part* find_part(const void* identity);
  Part& add_part(const void* identity, std::unique_ptr<Part> part);

  std::atomic<Process*> process_ = nullptr;
  std::unique_ptr<Process> owned_process_;
  const Origin origin_;
  std::recursive_mutex idle_mutex_;  // stands in for the process lock while there is no process
  bool holds_new_process_ = false;
  std::array<Table, handle_kind_count> tables_;
  std::vector<std::pair<const void*, std::unique_ptr<Part>>> parts_;

 public:
  Ref<CommObject> world, self;  // null outside MPI_Init and MPI_Finalize
  RequestTable requests;
  ErrorCodes error_codes;
  Attachment attachment;
  Subject default_file{HandleKind::file};  // holds the error handler of MPI_FILE_NULL
  const Info no_hints;

  std::atomic<WorldPhase> world_phase = WorldPhase::unborn;
  int open_sessions = 0;  // MPI_Finalize leaves the process running for them
  int thread_level = 0;   // of the world model, as the ABI numbers it
  std::thread::id main_thread;
};

[[gnu::visibility("hidden")]] extern State* running_state;
inline State& current_state() { return *running_state; }

}  // namespace weft::api
