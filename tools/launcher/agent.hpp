// The agent: the process that starts one node's ranks, serves them PMI and reports how they end.
//
// The front end or a relay forks it. The agent kills the ranks when its link to that parent closes, and the
// parent inherits and kills them when the agent dies. So no SIGKILL of one process leaves anything running.
#pragma once

#include <sys/types.h>

#include "launcher/link.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

struct StartedAgent {
  pid_t pid;
  Link link;
};

// `to_close` are the caller's own descriptors, which the agent must not keep.
StartedAgent fork_agent(const Plan& plan, int node, std::span<const int> to_close);

}  // namespace weft::launcher
