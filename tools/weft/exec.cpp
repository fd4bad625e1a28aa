// `weft exec`: does for one rank under another launcher what mpiexec does for its own. It makes the program
// load Weft, whichever MPI it was built for, and translates that MPI's settings.
#include <unistd.h>

#include <CLI/App.hpp>
#include <cerrno>

#include "base/error.hpp"
#include "launcher/children.hpp"
#include "launcher/libraries.hpp"
#include "launcher/network_check.hpp"
#include "launcher/peer_settings.hpp"
#include "launcher/prefix.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

bool is_first_rank(const launcher::Environment& environment) {
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"})
    if (!environment.get(name).empty()) return environment.get(name) == "0";
  return true;
}

// Returns notes for the user.
std::vector<std::string> apply_peer_settings(launcher::Environment& environment) {
  std::vector<std::string> entries = environment.entries(), origins;
  std::erase_if(entries, launcher::belongs_to_a_job);
  const launcher::Translation translation =
      launcher::translate_peer_settings(launcher::pointers_to(entries).data());
  for (const launcher::TranslatedSetting& setting : translation.settings) {
    environment.set(setting.name, setting.value);
    origins.push_back(setting.name + '=' + setting.origin);
  }
  auto notes = launcher::drop_absent_devices(origins, translation.tcp_excluded_by, environment);
  launcher::record_origins(origins, environment);
  if (!translation.ignored.empty()) notes.push_back(launcher::describe_ignored(translation.ignored));
  return notes;
}

int exec_on_weft(std::vector<std::string> command) {
  if (!command.empty() && command[0] == "--") command.erase(command.begin());
  if (command.empty()) fail(ErrorClass::arg, "weft exec needs a program, as in: srun weft exec ./solver");
  auto environment = launcher::Environment::of_this_process();
  for (const std::string& note : apply_peer_settings(environment))
    if (is_first_rank(environment)) say(note);
  launcher::redirect_to_weft(prefix_of_this_program(), environment);

  ::execvpe(command[0].c_str(), const_cast<char**>(launcher::pointers_to(command).data()),
            const_cast<char**>(launcher::pointers_to(environment.entries()).data()));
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
