// `weft crash-report`, which a crashing rank runs with its node's status pages as standard input; see
// watch/failure/crash_handler.hpp.
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.hpp"
#include "os/exit_status.hpp"
#include "os/installation.hpp"
#include "watch/failure/node_monitor.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

Subcommand::Action define_crash_report(CLI::App& command) {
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
    const watch::StatusPages pages = watch::StatusPages::find(STDIN_FILENO, death->index + 1);
    if (pages.count() == 0 || !pages[death->index].is_open())
      fail(ErrorClass::other, "standard input does not hold the pages of a job");
    const std::string what = os::describe_exit(W_EXITCODE(0, death->signal));
    say(watch::NodeMonitor::describe_death(pages[death->index], what,
                                           os::prefix_of_this_program() + "/bin/weft"));
    return 0;
  };
}

const Subcommand crash_report_subcommand("crash-report", "Describe a rank that has crashed",
                                         define_crash_report);

}  // namespace
}  // namespace weft::tool
