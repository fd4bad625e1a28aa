// How a process ended, from the status that `waitpid` gives.
#pragma once

#include <sys/wait.h>

namespace weft::os {

// The status that a shell would give.
inline int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace weft::os
