#include "os/exit.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace weft::os {

void set_exit_deadline(int status, unsigned seconds) {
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
