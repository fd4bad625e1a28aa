#include "os/exit_status.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/text.hpp"

namespace weft::os {

std::string signal_name(int signal) {
  // sigabbrev_np needs glibc 2.32. These numbers hold on all processors but Alpha, MIPS, PA-RISC and SPARC.
  static_assert(SIGBUS == 7 && SIGSYS == 31);
  constexpr std::string_view names =
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN "
      "TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS";
  if (signal < 1 || signal > SIGSYS) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", split(names, ' ')[signal - 1]);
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
