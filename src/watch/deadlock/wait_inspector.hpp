// Works out what this process is waiting for, and how long nothing has moved. It runs only between polls.
#pragma once

#include "watch/deadlock/thread_inspector.hpp"
#include "watch/deadlock/wait_for_graph.hpp"
#include "watch/report/rank_set.hpp"

namespace weft::watch {

struct Observation {
  enum class State { running, waiting, polling };

  State state = State::running;
  os::Nanoseconds stall = 0;  // the time since any message or task of this process last moved
  // Only another rank of this job can end the wait or advance the operations in the background.
  bool is_blocked = false;
  WaitForRecord wait_for;
  RankSet exited;  // ranks that the wait depends on, and that have exited after their last session
};

class WaitInspector {
 public:
  // `has_left` tells whether a rank has exited, and all that it sent lies in this process's memory.
  WaitInspector(Endpoint& endpoint, const ThreadInspector& threads, std::function<bool(int rank)> has_left)
      : endpoint_(endpoint), threads_(threads), has_left_(std::move(has_left)) {}

  Observation observe();
  // Called when the process enters the barrier of MPI_Finalize.
  void note_finalizing() { is_finalizing_ = true; }
  void note_sessions() { has_sessions_ = true; }
  bool has_sessions() const { return has_sessions_; }

 private:
  bool is_polling() const;
  void add_edges(Observation& seen, const std::vector<WaitRecord>& records, const WaitRecord& triggers,
                 std::set<WaitForEdge> congested) const;

  Endpoint& endpoint_;
  const ThreadInspector& threads_;
  const std::function<bool(int)> has_left_;
  bool is_finalizing_ = false, has_sessions_ = false;
  std::uint64_t digest_ = 0;
  os::Nanoseconds observed_at_ = 0;
  os::Nanoseconds stalled_since_ = 0;
};

// Lists what a wait needs from other processes.
WaitRecord record_of(const Waitable& what);
// False for the internal teams of collectives, windows and files.
bool is_user_communicator(const Team* team);
bool is_polling_call(std::string_view call);  // MPI_Test and its kin

}  // namespace weft::watch
