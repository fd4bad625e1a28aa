#include "os/thread.hpp"

#include <sched.h>

#include <cstdint>

namespace weft::os {

void take_faults_in_this_thread() {
  sigset_t faults;
  ::sigemptyset(&faults);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigaddset(&faults, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

void ask_for_prompt_wakeups() {
  // struct sched_attr of sched_setattr(2), for which glibc has no declaration before 2.41.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime = 600'000;  // nanoseconds: below every default, yet enough for a large copy
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace weft::os
