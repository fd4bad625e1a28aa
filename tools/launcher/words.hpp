// Small helpers for the text of mpiexec, `weft` and the simulator.
#pragma once

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <string>

#include "base/types.hpp"

#include "base/text.hpp"

namespace weft {

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

// "1 rank", "2 ranks".
inline std::string count_words(Size count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// As in "SIGSEGV".
inline std::string signal_name(int signal) {
  // sigabbrev_np needs glibc 2.32. These numbers hold on all processors but Alpha, MIPS, PA-RISC and SPARC.
  static_assert(SIGBUS == 7 && SIGSYS == 31);
  constexpr std::string_view names =
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN "
      "TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS";
  if (signal < 1 || signal > SIGSYS) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", split(names, ' ')[signal - 1]);
}

// As in "exited with status 3" or "was killed by SIGSEGV (Segmentation fault)".
inline std::string describe_exit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  if (signal == SIGKILL) return "was killed by SIGKILL, which may mean that the host ran out of memory";
  return fmt::format("was killed by {} ({}{})", signal_name(signal), ::strsignal(signal),
                     WCOREDUMP(wait_status) ? ", core dumped" : "");
}

}  // namespace weft
