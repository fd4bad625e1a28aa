// The relay: the process that ssh or a scheduler starts on a host. It forks that host's agent, starts relays
// further down the tree, and passes messages up and down.
#pragma once

#include <span>
#include <string>

namespace weft::launcher {

// With an empty `address` the parent is on standard input and output, as under ssh. Otherwise the relay
// connects to the front end at `address`, as the relay of `host`. That is empty under srun, and "localhost"
// for this host's own name.
int run_relay(std::span<const std::string> address, std::string host = "");

}  // namespace weft::launcher
