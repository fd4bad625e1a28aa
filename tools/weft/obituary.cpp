// Run by a rank that has crashed, with its node's pages as standard input; see watch/last_words.hpp.
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.hpp"
#include "os/exit_status.hpp"
#include "os/program_prefix.hpp"
#include "watch/neighbours.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

Subcommand::Action define_obituary(CLI::App& command) {
  struct Death {
    int index = 0, signal = 0;
  };
  const auto death = std::make_shared<Death>();
  command.group("");
  command.add_option("index", death->index, "The rank's place on its node")
      ->required()
      ->check(CLI::Range(0, UINT16_MAX));
  command.add_option("signal", death->signal, "Its number")->required()->check(CLI::Range(1, SIGSYS));
  return [death] {
    const watch::Pages pages = watch::Pages::find(STDIN_FILENO, death->index + 1);
    if (pages.count() == 0 || !pages[death->index].is_open())
      fail(ErrorClass::other, "standard input does not hold the pages of a job");
    const std::string what = os::describe_exit(W_EXITCODE(0, death->signal));
    say(watch::Neighbours::obituary(pages[death->index], what, os::prefix_of_this_program() + "/bin/weft"));
    return 0;
  };
}

const Subcommand obituary_subcommand("obituary", "Tell of a rank that has crashed", define_obituary);

}  // namespace
}  // namespace weft::tool
