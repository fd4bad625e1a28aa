#include "bootstrap/bootstrap.hpp"

#include <stdio_ext.h>
#include <sys/stat.h>

#include <cstdio>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "os/cpus.hpp"
#include "os/files.hpp"

namespace weft {
namespace {

// A program started without a launcher: a job of one.
class Singleton final : public Bootstrap {
 public:
  Singleton() {
    identity_ = {.self = {random_job_id(), 0}, .host = host_name()};
    identity_.node_cores = os::usable_cores(os::CpuSet::allowed());
    int& universe = identity_.universe_size = identity_.node_cores;
    for (const char* allocated : {"NSLOTS", "LSB_DJOB_NUMPROC", "PBS_NP", "SLURM_NTASKS"})
      universe = static_cast<int>(parse_integer(environment_text(allocated)).value_or(universe));
    memory_ = create_node_memory();
  }

  void publish(std::string_view key, std::string_view value) override { values_[std::string(key)] = value; }
  void fence() override {}
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    const auto found = values_.find(std::string(key));
    if (rank != 0 || found == values_.end()) return std::nullopt;
    return found->second;
  }
  std::string secret() override { return secret_; }

  void finalize() override {}
  void abort(int exit_status, std::string_view message) override {
    std::fflush(nullptr);
    say(message);
    ::_exit(abort_status(exit_status));
  }

 private:
  std::string secret_ = random_secret();
  std::map<std::string, std::string> values_;
};

// Launchers read stdout through a pipe, which C buffers in blocks, so a crash would lose whole lines. A
// stream that the program has made unbuffered stays so.
void line_buffer_stdout() {
  struct stat output {};
  if (::fstat(STDOUT_FILENO, &output) != 0 || S_ISREG(output.st_mode) || ::__fbufsize(stdout) == 1) return;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::fflush(stdout);
}

bool is_set(const char* variable) { return !environment_text(variable).empty(); }

// Fails under a launcher that offers no PMI, where each process would solve the whole problem alone.
void refuse_unknown_launch() {
  struct Indicator {
    const char* variable;
    std::string_view remedy;
    int when_alone = 1;  // the variable's value in a job of one: 1 for a size, 0 for a rank
  };
  constexpr std::string_view use_ours = "Start it with Weft's mpiexec";
  if (is_set("PMI_PORT"))
    fail(ErrorClass::other, "cannot join the job through PMI_PORT. With Hydra, leave out -pmi-port");
  // Slurm's cray_shasta plug-in sets the variables of PALS and PMI too, so those come later.
  constexpr Indicator indicators[] = {
      {"OMPI_COMM_WORLD_SIZE", use_ours},
      {"MV2_COMM_WORLD_SIZE", use_ours},
      {"MPIRUN_NPROCS", use_ours},
      {"MPI_LOCALNRANKS", use_ours},
      {"FLUX_TASK_RANK", "Give flux -o pmi=simple", 0},
      {"SLURM_STEP_NUM_TASKS", "Give srun --mpi=pmix or --mpi=pmi2"},
      {"PALS_LOCAL_SIZE", use_ours},
      {"PALS_RANKID", use_ours, 0},
      {"ALPS_APP_PE", use_ours, 0},
      {"JSM_NAMESPACE_RANK", use_ours, 0},
      {"PMI_SIZE", use_ours},
  };
  for (const Indicator& indicator : indicators)
    if (const Size value = parse_integer(environment_text(indicator.variable)).value_or(0);
        value > indicator.when_alone)
      fail(ErrorClass::other,
           "cannot join the job: this is one of several processes ({}={}), but their launcher offers neither "
           "PMI_FD nor PMIx. {}, or set WEFT_BOOTSTRAP=singleton to run each on its own",
           indicator.variable, value, indicator.remedy);
}

// Detects a rank of Weft's mpiexec under `env -i`: the agent is the parent of its process group's leader.
void check_for_lost_variables() {
  const auto fields = os::process_fields(std::to_string(::getpgrp()));
  if (fields.size() < 2 || os::read_file(fmt::format("/proc/{}/comm", fields[1])) != "weft-agent\n") return;
  constexpr std::string_view cause =
      "mpiexec started it, but the variables WEFT_JOB_* were removed. Pass them on, or set "
      "WEFT_BOOTSTRAP=singleton if a job of one is meant";
  if (::getpgrp() == ::getpid()) fail(ErrorClass::other, "this process cannot join its job: {}", cause);
  say(fmt::format("this process runs as a job of one: {}", cause));  // a rank may have started it as a helper
}

// Null for a singleton. The order matters, since one launcher may run inside another's job.
std::unique_ptr<Bootstrap> join_launcher(const Settings& settings) {
  if (settings.bootstrap == "pmi") return join_pmi_launcher();
  if (settings.bootstrap == "pmix") return join_pmix_launcher(settings.pmix_library);
  if (settings.bootstrap != "auto") return nullptr;
  if (is_set(job_variable::agent)) return join_weft_launcher();
  const bool has_pmix = is_set("PMIX_NAMESPACE") && is_set("PMIX_RANK");
  if (is_set("PMI_FD") && !(has_pmix && is_set("OMPI_COMM_WORLD_SIZE"))) return join_pmi_launcher();
  if (has_pmix) return join_pmix_launcher(settings.pmix_library);
  refuse_unknown_launch();
  check_for_lost_variables();
  return nullptr;
}

}  // namespace

std::unique_ptr<Bootstrap> join_job(const Settings& settings) {
  auto job = join_launcher(settings);
  if (!job) return std::make_unique<Singleton>();
  line_buffer_stdout();
  return job;
}

}  // namespace weft
