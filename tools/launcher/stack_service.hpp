// The agent's part in finding out where its ranks are: for a job that is being ended, and for `weft status
// --stacks`.
//
// The agent runs `weft node-state`. As its descendant, that may attach to the ranks also under Yama.
#pragma once

#include <fmt/core.h>

#include <string>

#include "launcher/plan.hpp"
#include "launcher/poller.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// The name of a local socket. A datagram to it encloses a stream socket, which gets the packed ReportTable.
inline std::string stack_service_name(JobId job, pid_t agent) {
  return fmt::format("weft-stacks-{:x}-{}", static_cast<std::uint32_t>(job), agent);
}

// The `weft` program beside mpiexec.
std::string weft_tool_of(const Plan& plan);

class StackService : NonMovable {
 public:
  explicit StackService(const Plan& plan);

  void watch(Poller& poller);
  // The packed ReportTable of this node's ranks; empty if it cannot be had within a few seconds.
  std::string read_rank_states() const;

 private:
  void serve() const;

  const std::string tool_;
  const os::Descriptor socket_;
};

}  // namespace weft::launcher
