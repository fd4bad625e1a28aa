// `weft exec`: does for one rank under another launcher what mpiexec does for its own. It makes the program
// load Weft, whichever MPI it was built for, and translates that MPI's settings.
#include <unistd.h>

#include <fmt/format.h>
#include <CLI/App.hpp>
#include <cerrno>

#include "base/error.hpp"
#include "launcher/libraries.hpp"
#include "launcher/peer_settings.hpp"
#include "os/installation.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

bool is_first_rank(const launcher::Environment& environment) {
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"})
    if (!environment.get(name).empty()) return environment.get(name) == "0";
  return true;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

int exec_on_weft(std::vector<std::string> command) {
  if (!command.empty() && command[0] == "--") command.erase(command.begin());
  if (command.empty()) fail(ErrorClass::arg, "weft exec needs a program, as in: srun weft exec ./solver");
  auto environment = launcher::Environment::of_this_process();
  const launcher::Translation translation = launcher::translate_peer_settings(environment);
  for (const std::string& setting : translation.settings) environment.set(setting);
  if (!translation.ignored.empty() && is_first_rank(environment))
    say(fmt::format("ignoring settings of other MPIs that Weft has no use for: {}",
                    fmt::join(translation.ignored, ", ")));
  launcher::redirect_to_weft(os::prefix_of_this_program(), environment);

  std::vector<std::string> entries = environment.entries();
  ::execvpe(command[0].c_str(), null_terminated(command).data(), null_terminated(entries).data());
  say(fmt::format("cannot run '{}': {}", command[0], errno_text(errno)));
  return 127;
}

Subcommand::Action define_exec(CLI::App& command) {
  command.prefix_command()->footer("Example: srun --mpi=pmix weft exec ./solver input.dat");
  return [&command] { return exec_on_weft(command.remaining()); };
}

const Subcommand exec_subcommand("exec", "Run a program of any MPI on Weft, as a rank of another launcher",
                                 define_exec);

}  // namespace
}  // namespace weft::tool
