// mpiexec's command line. Colons separate its parts, and each part has flags, variables and a command.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

// One part of `a : b`, as typed.
struct Part {
  Program program;  // with 0 ranks if no number was given
  HostList hosts;
};

struct Options {
  enum class Action { run, help, version };

  Action action = Action::run;
  std::vector<Part> parts;
  std::vector<std::string> environment;               // NAME=value for all parts
  std::optional<std::vector<std::string>> passed_on;  // if set, only these of mpiexec's variables
  int ranks_per_node = 0;
  bool by_node = false;  // consecutive ranks go to different hosts
  std::string launch_with;
  std::string tag;
  std::vector<std::string> ignored;  // flags of other launchers
  std::optional<double> timeout;
  bool reads_input = true;
  int lifeline = -1;
  Plan plan;  // the fields that options set directly
};

// `words` are the arguments after the command's name. Throws on any that it cannot make sense of.
// With `hosts_precede`, as in mpirun_rsh, a host for each rank may stand before the program.
Options parse_options(std::vector<std::string> words, bool hosts_precede = false);

std::string usage();

}  // namespace weft::launcher
