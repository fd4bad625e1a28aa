// `weft crash-report`, which a crashing rank runs with its node's status pages as standard input; see
// watch/failure/crash_handler.hpp.
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.hpp"
#include "launcher/prefix.hpp"
#include "launcher/words.hpp"
#include "watch/failure/node_monitor.hpp"
#include "weft/stack_frames.hpp"
#include "weft/subcommand.hpp"
#include "weft/unwind.hpp"

namespace weft::tool {
namespace {

// The rank waits for this tool, and the job for the rank.
constexpr unsigned seconds_for_crash_report = 10;

// Empty for a signal that was sent, and not caused by an instruction.
std::string fault_words(int signal, const watch::StatusPage& page, bool has_overflowed) {
  const int code = page.crash.code;
  if (code <= 0) return {};
  if (signal == SIGFPE) return code == FPE_INTDIV ? "\n  An integer division by zero" : "";
  if (signal != SIGSEGV && signal != SIGBUS) return {};
  if (code == SI_KERNEL)
    return "\n  The address is invalid or misaligned, and the processor does not report it";
  const char* cause = signal == SIGBUS
                          ? (code == BUS_ADRALN ? "is misaligned" : "has no memory or file behind it")
                      : has_overflowed      ? "lies beyond the end of the stack; see `ulimit -s`"
                      : code == SEGV_MAPERR ? "is not mapped"
                                            : "does not permit that access";
  return fmt::format("\n  The address {} {}", page.crash.address, cause);
}

Subcommand::Action define_crash_report(CLI::App& command) {
  struct Death {
    int index = 0, signal = 0;
    bool is_quiet = false;
  };
  const auto death = std::make_shared<Death>();
  command.group("");
  command.add_option("index", death->index, "The rank's place on its node")
      ->required()
      ->check(CLI::Range(0, UINT16_MAX));
  command.add_option("signal", death->signal, "Its number")->required()->check(CLI::Range(1, SIGSYS));
  command.add_flag("--quiet", death->is_quiet, "Only leave the report in the status page");
  return [death] {
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::alarm(seconds_for_crash_report);
    const watch::StatusPages pages = watch::StatusPages::find(STDIN_FILENO, death->index + 1);
    if (pages.count() == 0 || !pages[death->index].is_open())
      fail(ErrorClass::other, "standard input does not hold the pages of a job");
    watch::StatusPage& page = pages[death->index];
    const CrashedThread thread = unwind_crash(::getppid(), page);
    page.crash_report.set(fault_words(death->signal, page, thread.has_overflowed) +
                          stack_as_lines(thread.stack));
    if (death->is_quiet) return 0;
    const std::string what = describe_exit(W_EXITCODE(0, death->signal));
    say(watch::NodeMonitor::describe_death(page, what, prefix_of_this_program() + "/bin/weft"));
    return 0;
  };
}

const Subcommand crash_report_subcommand("crash-report", "Describe a rank that has crashed",
                                         define_crash_report);

}  // namespace
}  // namespace weft::tool
