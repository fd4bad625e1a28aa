// The plan: all that the agents need to know to run a job. The front end sends it to every relay.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"
#include "bootstrap/placement.hpp"

namespace weft::launcher {

// One part of `a : b`.
struct Program {
  int ranks = 0;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // NAME=value, on top of the job's
  std::string folder;                    // empty for the job's
  std::string search_path;               // tried before PATH
};

struct Plan {
  int job = 0;
  std::string secret;
  std::vector<Program> programs;
  std::vector<std::string> environment;
  std::string folder;
  std::vector<std::string> hosts;  // by node
  Placement placement;

  std::string bind_to = "auto";
  std::string spread_over;  // the kind of domain that ranks are mapped to round-robin, if any
  int cpus_per_rank = 1;
  int reports_bindings = 0;
  int keeps_library = 0;
  int waits_for_debugger = 0;
  int relays_input = 0;  // otherwise rank 0 inherits the launcher's
  // mpiexec's CPUs, if its own host is the only one and is reached through srun. The ranks then get these
  // CPUs and all of mpiexec's environment, as if it had forked them.
  std::string own_cpus;

  std::string launcher;  // the path of mpiexec, which is the same on every host
  std::string ssh;
  int ssh_fanout = 1;
  int launch_timeout = 0;  // seconds
  int node_timeout = 0;
  int background_timeout = 0;  // milliseconds

  // The index of the program that `rank` runs.
  int program_of(int rank) const;
  // As in "rank 3 on node07".
  std::string describe(int rank) const;
};

std::string encode_plan(const Plan& plan);
Plan decode_plan(std::string_view bytes);

}  // namespace weft::launcher
