#include "launcher/signals.hpp"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "base/error.hpp"

namespace weft::launcher {
namespace {

constexpr int signals_for_ranks[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGXCPU};

pid_t slurm_step_daemon = 0;

sigset_t blocked_signals() {
  sigset_t set;
  ::sigprocmask(SIG_BLOCK, nullptr, &set);
  return set;
}

}  // namespace

void block_signals() {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGCONT, SIGTTIN, SIGPIPE})
    ::sigaddset(&set, signal);
  for (const int signal : signals_for_ranks) ::sigaddset(&set, signal);
  struct sigaction hangup {};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaddset(&set, SIGHUP);  // nohup keeps its meaning
  ::sigprocmask(SIG_SETMASK, &set, nullptr);

  // Whoever started this process may have ignored these, and the ranks would inherit that.
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGPIPE}) std::signal(signal, SIG_DFL);
}

void enter_slurm_step() { slurm_step_daemon = ::getppid(); }
bool is_in_slurm_step() { return slurm_step_daemon != 0; }

Signals::Signals() {
  const sigset_t set = blocked_signals();
  queue_ = os::Descriptor(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!queue_) fail_system("cannot listen for signals");
}

void Signals::watch(Poller& poller, std::function<void(Signal)> handler) {
  poller.on_readable(queue_.get(), [this, handler = std::move(handler)] {
    signalfd_siginfo caught{};
    if (::read(queue_.get(), &caught, sizeof caught) > 0)
      handler({static_cast<int>(caught.ssi_signo),
               is_in_slurm_step() && static_cast<pid_t>(caught.ssi_pid) == slurm_step_daemon});
  });
}

bool asks_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

bool is_for_ranks(int signal) { return std::ranges::count(signals_for_ranks, signal) > 0; }

}  // namespace weft::launcher
