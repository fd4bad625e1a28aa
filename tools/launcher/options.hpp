// mpiexec's command line. Colons separate its parts, and each part has flags, variables and a command.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/environment.hpp"
#include "launcher/hosts.hpp"
#include "launcher/output_format.hpp"
#include "launcher/plan.hpp"
#include "launcher/rank_file.hpp"

namespace weft::launcher {

// The launcher that a command line was written for. They differ in the slots of a host without a count, in
// where further ranks go, and in the form of --tag-output.
enum class Convention { hydra, intel, open_mpi };

// Which of mpiexec's own variables the ranks get.
struct Inheritance {
  std::optional<std::vector<std::string>> only;
  std::vector<std::string> except;  // a name may end in "*"
};

// One part of `a : b`, as typed.
struct Part {
  Program program;  // with 0 ranks if no number was given
  HostList listed;  // by -host
  HostList filed;   // by -hostfile
  bool has_machine_file = false;
  Inheritance inheritance;
};

// How ranks are assigned to hosts.
struct Mapping {
  bool is_given = false;  // so that no variable applies
  int ranks_per_node = 0;
  bool is_per_node_default = false;  // that number applies only outside an allocation
  bool by_node = false;              // consecutive ranks go to different hosts
  bool is_sequential = false;        // each line of the host file is one rank
  bool spans = false;                // the hosts get equal shares
  bool skips_this_host = false;
  bool refuses_oversubscription = false;
  int order = 0;                  // 1 sorts the hosts by ascending slots, and -1 by descending
  std::vector<RankEntry> ranks;   // from a rank file or a rank map
  bool ranks_repeat = false;      // for further ranks
  std::string ranks_origin;       // the option that gave them
  int default_slots = 0;          // of a host without a count, if not its cores
  HostList added;                 // by --add-host
  std::string host_file;          // from a variable; it comes before an allocation
  std::string default_host_file;  // it comes after an allocation
  std::string own_name;           // another name of this host
};

struct Options {
  enum class Action { run, show_map, help, version };
  static constexpr int universe_of_slots = -1;

  Action action = Action::run;
  Convention convention = Convention::hydra;
  std::vector<Part> parts;
  std::vector<std::string> environment;  // NAME=value for all parts
  Inheritance inheritance;
  Mapping mapping;
  OutputFormat output;
  std::string launch_with;   // "ssh", "fork", "slurm", "lsf", "sge" or "flux"; empty if not given
  bool prefers_rsh = false;  // where nothing names the remote shell
  std::optional<double> timeout;
  int universe_size = universe_of_slots;  // 0 for no limit
  int cpus_per_rank = 0;                  // Open MPI's PE=N
  std::set<int> listed_cores;             // by --cpu-list
  std::string pid_file;                   // or "-" for stdout, or "+" for stderr
  bool preloads_programs = false;
  std::vector<std::string> preloaded_files;

  std::vector<std::string> ignored;      // flags of other launchers
  std::vector<std::string> notes;        // for the user
  std::set<std::string> used_variables;  // those of other launchers that have been read as options

  // For MPI_Comm_spawn.
  int lifeline = -1;
  int occupied_slots = 0;  // by the parents, for when they have no agent that knows

  Plan plan;  // the fields that options set directly

  bool is_spawned() const { return lifeline >= 0; }
};

// `command` is the name by which mpiexec was called, and `words` are the arguments after it. Throws on any
// that it cannot make sense of.
Options parse_options(std::string_view command, std::vector<std::string> words,
                      const Environment& environment);

std::string usage();

}  // namespace weft::launcher
