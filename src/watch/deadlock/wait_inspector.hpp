// Works out what this process is waiting for, and how long nothing has moved. It runs only between polls.
#pragma once

#include "p2p/endpoint.hpp"
#include "watch/deadlock/wait_for_graph.hpp"

namespace weft::watch {

struct Observation {
  enum class State { running, waiting, polling };

  State state = State::running;
  os::Nanoseconds stall = 0;  // the time since any message or task of this process last moved
  // Only another rank of this job can end the wait or advance the operations in the background.
  bool is_blocked = false;
  WaitForRecord wait_for;
};

class WaitInspector {
 public:
  explicit WaitInspector(Endpoint& endpoint) : endpoint_(endpoint) {}

  Observation observe();
  // Called when the process enters the barrier of MPI_Finalize.
  void note_finalizing() { is_finalizing_ = true; }

 private:
  bool is_polling() const;
  bool is_only_thread() const;

  Endpoint& endpoint_;
  bool is_finalizing_ = false;
  std::uint64_t digest_ = 0;
  os::Nanoseconds observed_at_ = 0;
  os::Nanoseconds stalled_since_ = 0;
};

// Lists what a wait needs from other processes.
WaitRecord record_of(const Waitable& what);
// False for the internal teams of collectives, windows and files.
bool is_user_communicator(const Team* team);

}  // namespace weft::watch
