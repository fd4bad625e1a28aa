#include "launcher/slurm_step.hpp"

#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/children.hpp"
#include "launcher/environment.hpp"
#include "launcher/link.hpp"
#include "launcher/signals.hpp"
#include "launcher/text_files.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

// srun takes these from a batch job's environment as options. They describe the job's ranks, and would
// confine a node's one task, and so all its ranks, to the CPUs, memory and GPUs of one rank.
constexpr std::string_view options_for_ranks =
    "SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_CPUS_PER_GPU SLURM_GPUS "
    "SLURM_GPUS_PER_TASK SLURM_GPU_BIND SLURM_TRES_BIND SLURM_MEM_BIND SLURM_EXACT SLURM_EXCLUSIVE "
    "SLURM_HINT SLURM_THREADS_PER_CORE SLURM_NTASKS_PER_CORE SLURM_NTASKS_PER_GPU "
    "SLURM_NTASKS_PER_TRES SLURM_DISTRIBUTION SLURM_OVERCOMMIT";
// These would redirect or label the tasks' streams.
constexpr std::string_view options_for_streams =
    "SLURM_STDINMODE SLURM_STDOUTMODE SLURM_STDERRMODE SRUN_INPUT SRUN_OUTPUT SRUN_ERROR SLURM_LABELIO";

}  // namespace

pid_t spawn_srun(const std::vector<std::string>& hosts, const std::vector<std::string>& task,
                 std::array<int, 3> standard, bool outlives_nodes, std::optional<int> component) {
  std::vector<std::string> words{"srun",
                                 fmt::format("--nodes={}", hosts.size()),
                                 fmt::format("--ntasks={}", hosts.size()),
                                 "--ntasks-per-node=1",
                                 "--nodelist=" + joined(hosts, ","),
                                 "--overlap",
                                 "--cpu-bind=none",
                                 "--mpi=none",
                                 fmt::format("--export={}", variables_for_srun),
                                 outlives_nodes ? "--kill-on-bad-exit=0" : "--kill-on-bad-exit=1",
                                 "--wait=0",
                                 "--job-name=weft"};
  if (outlives_nodes) words.emplace_back("--no-kill");
  if (component) words.push_back(fmt::format("--het-group={}", *component));
  words.insert(words.end(), task.begin(), task.end());
  Environment environment = Environment::of_this_process();
  for (const std::string_view names : {options_for_ranks, options_for_streams})
    for (const std::string_view name : split(names, ' ')) {
      environment.unset(name);
      if (component) environment.unset(fmt::format("{}_HET_GROUP_{}", name, *component));
    }
  // As a variable, since Slurm before 23.11 would refuse the option.
  environment.set("SLURM_EXTERNAL_LAUNCHER", "1");
  return spawn(
      {Role::child, "srun", pointers_to(words).data(), pointers_to(environment.entries()).data(), standard});
}

SignalStep::~SignalStep() {
  input_ = {};
  if (srun_ != 0) await_exit(srun_, now() + 2 * os::second);
}

// The job goes on without this step if srun fails.
void SignalStep::start() {
  start_at_ = never;
  Pipe input = open_pipe(), output = open_pipe();
  srun_ = spawn_srun({std::string(environment_text("SLURMD_NODENAME"))}, {plan_.launcher, "--report-signals"},
                     {input.read_end.get(), output.write_end.get(), open_null_device().get()});
  input_ = std::move(input.write_end);
  output_ = std::move(output.read_end);
}

void SignalStep::watch(Poller& poller, std::function<void(int)> on_signal) {
  poller.at(start_at_, [this] { start(); });
  poller.on_readable(output_.get(), [this, on_signal = std::move(on_signal)] {
    const auto bytes = read_some(output_.get());
    if (bytes == "") output_ = {};
    reports_.add(bytes.value_or(""));
    while (const auto line = reports_.next())
      if (line->command() == "weft-signal") on_signal(line->number("number", 1, NSIG));
  });
}

int report_signals() {
  block_signals();
  Signals signals;
  Poller poller;
  for (bool is_open = true; is_open; poller.wait()) {
    poller.on_readable(STDIN_FILENO, [&] { is_open = read_some(STDIN_FILENO) != ""; });
    signals.watch(poller, [](Signal signal) {
      if (asks_to_stop(signal.number) || is_for_ranks(signal.number))
        os::write_all(STDOUT_FILENO, fmt::format("cmd=weft-signal number={}\n", signal.number));
    });
  }
  return 0;
}

}  // namespace weft::launcher
