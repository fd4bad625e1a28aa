// The end of a process: its exit status, and a deadline for an abort.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace weft::os {

// The status that a shell would give, from the one that `waitpid` gives.
inline int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

// Guarantees that an abort ends the process, even if it began in a signal handler.
// From here on, the process exits with `status` if it crashes or is still running after `seconds`. The code
// that a handler has interrupted may hold a lock of malloc or stdio, or have left the heap half changed.
// Async-signal-safe.
inline void set_exit_deadline(int status, unsigned seconds) {
  static std::atomic<int> exit_status;
  exit_status = status;
  ::alarm(seconds);               // also stops an interval timer of the program's
  std::signal(SIGALRM, SIG_IGN);  // discards a tick that is pending
  struct sigaction action {};
  action.sa_handler = [](int) { ::_exit(exit_status); };
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGALRM, SIGSEGV, SIGBUS, SIGABRT}) {
    ::sigaction(signal, &action, nullptr);
    ::sigaddset(&action.sa_mask, signal);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

}  // namespace weft::os
