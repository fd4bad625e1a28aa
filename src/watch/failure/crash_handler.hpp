// A signal handler that makes a crashing rank report its own crash, for launchers that end the job before
// another rank can.
//
// Few calls are safe in a signal handler, and the heap may be corrupt. So the handler only runs `weft
// crash-report`, which reads the rank's status page, and then raises the signal again.
#pragma once

#include <spawn.h>

#include <string>

#include "watch/status/page.hpp"

namespace weft::watch {

// A process has at most one. It takes only the signals that the program does not handle itself.
class CrashHandler : NonMovable {
 public:
  CrashHandler(const StatusPages& pages, int local_index, int status_file);
  ~CrashHandler();

 private:
  static void on_crash(int signal);
  void report(int signal) const;

  const StatusPages& pages_;
  const int index_;
  const std::string tool_, index_text_;
  posix_spawn_file_actions_t actions_{};
};

}  // namespace weft::watch
