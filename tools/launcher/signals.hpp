// Delivers signals as events of a Poller, through a signalfd.
#pragma once

#include <functional>

#include "launcher/poller.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// Blocks the signals that the launcher acts on, in this process and those that it forks.
void block_signals();

// A relay that srun started calls this before it forks its agent. Its parent is then Slurm's step daemon.
void enter_slurm_step();
bool is_in_slurm_step();

struct Signal {
  int number;
  bool is_from_slurm;  // sent by the daemon of the step that this process is in
};

class Signals {
 public:
  Signals();
  void watch(Poller& poller, std::function<void(Signal)> handler);

 private:
  os::Descriptor queue_;
};

// SIGINT, SIGTERM, SIGHUP or SIGQUIT.
bool asks_to_stop(int signal);
// True for a signal that the launcher only passes on, such as SIGUSR1, a common warning of a time limit.
bool is_for_ranks(int signal);

}  // namespace weft::launcher
