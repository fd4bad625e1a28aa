// `weft`: parses the command line, and runs one of the registered subcommands.
#include <CLI/CLI.hpp>
#include <map>

#include "base/error.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {

std::vector<const Subcommand*>& Subcommand::all() {
  static std::vector<const Subcommand*> defined;
  return defined;
}

}  // namespace weft::tool

int main(int argc, char** argv) {
  using weft::tool::Subcommand;
  CLI::App app("Tools of Weft, an MPI library.", "weft");
  app.set_version_flag("--version", "Weft " WEFT_VERSION);
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Subcommand::Action> actions;
  for (const Subcommand* subcommand : Subcommand::all()) {
    CLI::App* command = app.add_subcommand(subcommand->name, subcommand->summary);
    actions[command] = subcommand->define(*command);
  }
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) return app.exit(CLI::CallForHelp());
    return actions.at(app.get_subcommands().front())();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const weft::Error& error) {
    weft::say(error.message());
    return 1;
  }
}
