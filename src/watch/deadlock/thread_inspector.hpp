// Under MPI_THREAD_MULTIPLE, works out whether another thread of the program could still make an MPI call.
//
// A thread cannot if it waits in MPI itself, or if it is *idle*: asleep without a timeout on a futex that
// only this process can wake. docs/internals/watchdog.md argues who else could wake it.
#pragma once

#include "p2p/endpoint.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

class ThreadInspector {
 public:
  explicit ThreadInspector(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Called by a waiting thread before each sleep.
  void note_sleep();
  // The call stack of a waiting thread; only the call site if it has not waited for long.
  std::string stack_of(const Wait& wait, const Modules& modules) const;

  // Returns nothing unless each thread waits or is idle. The threads are read one after the other, so that
  // held for all at once only if a later call returns the same digest.
  std::optional<std::uint64_t> digest_if_idle() const;

 private:
  struct WaitingThread {
    pid_t id = 0;
    os::Nanoseconds since = -1;  // of its Wait
    std::string stack;
    std::uint64_t events = 0;  // Progress::events() when it last went to sleep
  };

  const WaitingThread* thread_of(const Wait& wait) const;
  bool sleeps_on_private_futex(const std::string& task_folder) const;

  Endpoint& endpoint_;
  std::map<std::thread::id, WaitingThread> waiting_;
};

}  // namespace weft::watch
