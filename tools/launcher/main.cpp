// mpiexec's entry point. It makes a Job of the command line and runs the front end. With --relay or
// --report-signals it is instead one of the processes that the front end starts through ssh or srun.
#include <fcntl.h>

#include <exception>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "launcher/front_end.hpp"
#include "launcher/mpir.hpp"
#include "launcher/relay.hpp"
#include "launcher/signals.hpp"
#include "launcher/slurm_step.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

constexpr int usage_status = 2;

// Opens /dev/null for each standard descriptor that is closed, so that no other file gets its number.
void fill_standard_descriptors() {
  for (int descriptor = 0; descriptor < 3; ++descriptor)
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
}

int print(std::string_view text) { return os::write_all(STDOUT_FILENO, text) ? 0 : 1; }

// MVAPICH's command, which scripts run to record the MPI in use.
int print_name(const std::vector<std::string>& words) {
  std::string letters;
  for (const std::string& word : words) {
    if (!word.starts_with('-') || word.find_first_not_of("anvrco", 1) != std::string::npos)
      fail(ErrorClass::arg, "mpiname takes -n (name), -v (version), -c (compiler) or -a (all), not '{}'",
           word);
    letters += word;
  }
  const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string::npos; };
  std::string line = !has("vc") || has("an") ? "Weft " : "";
  if (has("av")) line += WEFT_VERSION;
  line = trim(line);
  if (has("ac")) line += fmt::format("{}Compiler: {}", line.empty() ? "" : "\n", WEFT_COMPILER);
  return print(line + '\n');
}

int launch(std::string_view command, std::vector<std::string> words) {
  if (command.ends_with("mpiname")) return print_name(words);
  if (!words.empty() && words[0] == "--relay") {
    block_signals();
    return run_relay(std::span(words).subspan(1));
  }
  if (!words.empty() && words[0] == "--report-signals") return report_signals();
  const Environment environment = Environment::of_this_process();
  Options options = parse_options(std::move(words),
                                  command.ends_with("mpirun_rsh") && allocated_hosts(environment).empty());
  if (options.action == Options::Action::help) return print(usage());
  if (options.action == Options::Action::version) return print("mpiexec (Weft) " WEFT_VERSION "\n");
  if (!options.reads_input) ::dup2(open_null_device().get(), STDIN_FILENO);
  Job job = make_job(std::move(options), environment);
  job.plan.waits_for_debugger = is_being_debugged();
  block_signals();
  return run_front_end(job);
}

}  // namespace
}  // namespace weft::launcher

int main(int count, char** arguments) {
  using namespace weft;
  launcher::fill_standard_descriptors();
  try {
    return launcher::launch(arguments[0], {arguments + 1, arguments + count});
  } catch (const Error& error) {
    say(error.message());
    return error.error_class() == ErrorClass::arg ? launcher::usage_status : 1;
  } catch (const std::exception& error) {
    say(error.what());
    return 1;
  }
}
