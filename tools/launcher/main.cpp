// mpiexec's entry point. It makes a Job of the command line and runs the front end. With --relay,
// --relay-on, --count or --report-signals it is instead a process that the front end starts on some host.
#include <fcntl.h>

#include <exception>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "launcher/cpu_domains.hpp"
#include "launcher/front_end.hpp"
#include "launcher/host_choice.hpp"
#include "launcher/mpir.hpp"
#include "launcher/relay.hpp"
#include "launcher/signals.hpp"
#include "launcher/slurm_step.hpp"
#include "launcher/spawned_job.hpp"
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

int print_map(const Job& job) {
  for (const std::string& note : job.notes) say(note);
  std::string lines;
  for (int rank = 0; rank < job.plan.placement.rank_count(); ++rank) lines += job.plan.describe(rank) + '\n';
  return print(lines);
}

void report_pid(const std::string& file) {
  os::Descriptor opened;
  if (file != "-" && file != "+")
    opened = os::Descriptor(::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  const int descriptor = file == "-" ? STDOUT_FILENO : file == "+" ? STDERR_FILENO : opened.get();
  if (descriptor < 0 || !os::write_all(descriptor, fmt::format("{}\n", ::getpid())))
    fail_system("cannot write mpiexec's process id to {}", file);
}

int launch(std::string_view command, std::vector<std::string> words) {
  if (command.ends_with("mpiname")) return print_name(words);
  const std::string first = words.empty() ? "" : words[0];
  if (first == "--relay" || (first == "--relay-on" && words.size() > 2)) {
    block_signals();
    return first == "--relay" ? run_relay(std::span(words).subspan(1))
                              : run_relay(std::span(words).subspan(2), words[1]);
  }
  if (first == "--report-signals") return report_signals();
  if (first == "--count" && words.size() == 2 && (words[1] == "core" || words[1] == "hwthread"))
    return print(fmt::format("\n{}{}\n", count_label, CpuDomains().count(words[1])));

  const Environment environment = Environment::of_this_process();
  Options options = parse_options(command, std::move(words), environment);
  const Options::Action action = options.action;
  if (action == Options::Action::help) return print(usage());
  if (action == Options::Action::version) return print("mpiexec (Weft) " WEFT_VERSION "\n");
  if (options.is_spawned()) detach_from_spawning_rank(options);
  const std::string pid_file = options.pid_file;
  Job job = make_job(std::move(options), environment);
  job.plan.waits_for_debugger = is_being_debugged();
  if (action == Options::Action::show_map) return print_map(job);
  block_signals();
  if (!pid_file.empty()) report_pid(pid_file);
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
