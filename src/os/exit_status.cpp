#include "os/exit_status.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace weft::os {

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_exit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  if (signal == SIGKILL) return "was killed by SIGKILL, which may mean that the host ran out of memory";
  return fmt::format("was killed by {} ({}{})", signal_name(signal), ::strsignal(signal),
                     WCOREDUMP(wait_status) ? ", core dumped" : "");
}

}  // namespace weft::os
