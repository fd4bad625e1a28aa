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
  std::vector<std::string> withheld;     // the names of the job's variables that it does not get
  std::string folder;                    // empty for the job's
  std::string search_path;               // tried before PATH
  std::string preloaded;                 // the executable's bytes, with --preload-binary
};

// How ranks are bound to CPUs. cpu_domains.hpp explains levels and CPU lists.
struct Binding {
  // "auto", "none", "list", "share" for equal parts, "cell" for cores if there are enough and otherwise
  // hardware threads, or a level.
  std::string to = "auto";
  int width = 1;            // how many domains of that level a rank gets
  std::string spread_over;  // the level over whose domains the ranks are spread, if any
  int spread_width = 1;     // how many of those domains count as one
  int is_round_robin = 0;   // over those domains; otherwise in blocks
  int is_implied = 0;       // by --map-by, so it gives way to threads and to oversubscription
  int may_overload = 0;     // so that no note says what does not fit
  std::string request;      // the option or variable, as the user gave it

  std::vector<std::string> lists;  // a CPU list for each local rank
  std::string list_level;          // what they count, if not `unit`
  int lists_are_by_rank = 0;       // the index is the rank in the job
  int lists_repeat = 0;            // otherwise further ranks stay unbound

  std::string unit = "core";  // what Open MPI's options count
  std::string within;         // a CPU list of `unit` to which all ranks are confined
  std::string excluded;       // CPUs by the kernel's numbers
  std::string restriction;    // the option or variable that gave one of those two
};

struct Plan {
  // What a rank's failure does while the rank is not between MPI_Init and MPI_Finalize.
  static constexpr int failure_ends_job = 0, failure_sets_status = 1, failure_is_ignored = 2;

  int job = 0;
  std::string secret;
  std::vector<Program> programs;
  std::vector<std::string> environment;
  std::string folder;
  std::vector<std::string> hosts;  // by node
  Placement placement;
  int universe_size = 0;         // 0 if it has no limit
  std::vector<int> first_slots;  // of a spawned job, by node: how many slots other jobs have there

  Binding binding;
  int reports_bindings = 0;
  int gpus_per_rank = -1;  // negative leaves CUDA_VISIBLE_DEVICES as it is
  int keeps_library = 0;
  int waits_for_debugger = 0;
  std::vector<int> input_ranks{0, 0};  // the first and last rank of each range that reads mpiexec's input
  int relays_input = 0;                // otherwise the one such rank inherits the launcher's
  int merges_errors = 0;               // into the ranks' standard output
  int indexes_argv = 0;                // the rank is appended to argv[0]
  int may_run_at_home = 0;             // on a host that lacks `folder`
  int on_failure = failure_ends_job;
  int tolerates_faults = 0;                  // the job outlives ranks and nodes that die after MPI_Init
  std::vector<std::string> preloaded_files;  // names and contents in turn
  // For each of Weft's settings that comes from another MPI's: its name, "=", and that other setting.
  std::vector<std::string> translations;
  std::string tcp_excluded_by;  // the other MPI's setting, if its translation allows TCP all the same
  // mpiexec's CPUs, if its own host is the only one and is reached through srun. The ranks then get these
  // CPUs and all of mpiexec's environment, as if it had forked them.
  std::string own_cpus;

  std::string launcher;  // the path of mpiexec, which is the same on every host
  std::string ssh;
  std::vector<std::string> ssh_options;
  std::vector<int> ssh_ports;  // by node, with 0 for the usual one; empty if all have that
  int ssh_fanout = 1;
  int launch_timeout = 0;  // seconds
  int node_timeout = 0;
  int background_timeout = 0;  // milliseconds

  // The index of the program that `rank` runs.
  int program_of(int rank) const;
  bool reads_input(int rank) const;
  // As in "rank 3 on node07".
  std::string describe(int rank) const;
};

std::string encode_plan(const Plan& plan);
Plan decode_plan(std::string_view bytes);

}  // namespace weft::launcher
