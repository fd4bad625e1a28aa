// A signal handler that finds out where a rank has crashed.
//
// Few calls are safe in a signal handler, and the heap or the stack may be corrupt. So the handler only runs
// `weft crash-report`, which unwinds the stack from outside, and then raises the signal again. Weft's mpiexec
// takes the result from the rank's status page. Other launchers end the job without a report, so there the
// tool prints it.
#pragma once

#include <spawn.h>

#include <csignal>

#include "watch/status/page.hpp"

namespace weft::watch {

// A process has at most one. It takes only the signals that the program does not handle itself.
class CrashHandler : NonMovable {
 public:
  CrashHandler(const StatusPages& pages, int local_index, int status_file, bool launcher_prints);
  ~CrashHandler();

 private:
  static void on_crash(int signal, siginfo_t* cause, void* context);
  void report(const siginfo_t& cause, const void* context) const;

  const StatusPages& pages_;
  const int index_;
  const bool launcher_prints_;
  const std::string tool_, index_text_;
  posix_spawn_file_actions_t actions_{};
};

}  // namespace weft::watch
