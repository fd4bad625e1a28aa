// Signals as events of the loop.
#pragma once

#include <functional>

#include "launcher/poller.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// Blocks the signals that the launcher acts on, in this process and those that it forks.
void hold_signals();

class Signals {
 public:
  Signals();
  void watch(Poller& poller, std::function<void(int)> handler);

 private:
  os::Descriptor queue_;
};

// SIGINT, SIGTERM, SIGHUP or SIGQUIT.
bool asks_to_stop(int signal);

}  // namespace weft::launcher
