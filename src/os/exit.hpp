// The end of a process: its exit status, and a deadline for an abort.
#pragma once

#include <sys/wait.h>

namespace weft::os {

// The status that a shell would give, from the one that `waitpid` gives.
inline int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

// Guarantees that an abort ends the process, even if it began in a signal handler.
// From here on, the process exits with `status` if it crashes or is still running after `seconds`. The code
// that a handler has interrupted may hold a lock of malloc or stdio, or have left the heap half changed.
// Async-signal-safe.
void set_exit_deadline(int status, unsigned seconds);

}  // namespace weft::os
