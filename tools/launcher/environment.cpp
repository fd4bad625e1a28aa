#include "launcher/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>

#include "base/error.hpp"
#include "launcher/words.hpp"

namespace weft::launcher {
namespace {

bool has_any(const std::vector<std::string>& entries, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(entries.begin(), entries.end(),
                     [&](const auto& entry) { return starts_with_any(entry, prefixes); });
}

bool names_gpus(std::string_view entry) {
  return starts_with_any(
      entry, {"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=", "ZE_AFFINITY_MASK=",
              "GPU_DEVICE_ORDINAL=", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="});
}

struct BatchJob {
  bool picks_gpus;
  bool has_folder_on_each_host;  // Grid Engine's TMPDIR is named after the host's queue
};

// These describe one host, so each host's ranks take them from the process that ssh or srun started there.
// A batch system picks the GPUs of each node. Without one, the user has picked them for all nodes.
bool belongs_to_a_host(std::string_view entry, BatchJob batch_job) {
  return starts_with_any(entry, {"HOSTNAME=",
                                 "HOST=",
                                 "DISPLAY=",
                                 "SSH_",
                                 "KRB5CCNAME=",
                                 "XDG_RUNTIME_DIR=",
                                 "SLURMD_",
                                 "SLURM_NODEID=",
                                 "SLURM_CPUS_ON_NODE=",
                                 "SLURM_TOPOLOGY_",
                                 "SLURM_GPUS_ON_NODE=",
                                 "SLURM_SHARDS_ON_NODE=",
                                 "SLURM_JOB_GPUS=",
                                 "SLURM_STEP_GPUS=",
                                 "SLURM_PROCID=",
                                 "SLURM_LOCALID=",
                                 "SLURM_GTIDS=",
                                 "SLURM_TASK_PID=",
                                 "FLUX_URI=",
                                 "K_MPI_JOB_ROLE=",
                                 "NVIDIA_VISIBLE_DEVICES=",
                                 "NVIDIA_DRIVER_CAPABILITIES="}) ||
         (batch_job.picks_gpus && names_gpus(entry)) ||
         (batch_job.has_folder_on_each_host && starts_with_any(entry, {"TMPDIR=", "TMP="}));
}

// For a variable of a relay that srun started: true if Slurm, a plug-in or the site's task prolog has set it
// for the tasks of this node. SLURM_* would describe the relays' step, and not the allocation.
bool is_set_by_slurm(std::string_view entry) {
  return !starts_with_any(
      entry, {"SLURM_", "SRUN_", "_SLURM", "PATH=", "LD_LIBRARY_PATH=", "HOME=", "USER=", "PWD="});
}

bool has_name(std::string_view entry, std::string_view name) {
  return entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
}

}  // namespace

Environment Environment::of_this_process() {
  char** end = environ;
  while (*end) ++end;
  return Environment({environ, end});
}

std::string_view Environment::get(std::string_view name) const {
  for (const std::string_view entry : entries_)
    if (has_name(entry, name)) return entry.substr(name.size() + 1);
  return {};
}

void Environment::set(std::string entry) {
  unset(name_in(entry));
  entries_.push_back(std::move(entry));
}

void Environment::set(std::string_view name, std::string_view value) {
  set(fmt::format("{}={}", name, value));
}

void Environment::unset(std::string_view name) {
  std::erase_if(entries_, [&](const std::string& entry) { return has_name(entry, name); });
}

bool matches_name(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

bool belongs_to_a_job(std::string_view entry) {
  return starts_with_any(entry, {"WEFT_JOB_", "PMI_", "PMIX_RANK=", "PMIX_NAMESPACE=", "PMIX_SERVER_",
                                 "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE=", "MV2_COMM_WORLD_",
                                 "MPI_LOCALRANKID=", "MPI_LOCALNRANKS=", open_mpi_guard});
}

Environment environment_for_scheduler() {
  std::vector<std::string> entries = Environment::of_this_process().entries();
  std::erase_if(entries,
                [](const std::string& entry) { return belongs_to_a_job(entry) || names_gpus(entry); });
  return Environment(std::move(entries));
}

Environment environment_for(const Plan& plan, const Program& program, bool is_in_slurm_step) {
  const BatchJob batch_job{
      has_any(plan.environment, {"SLURM_JOB_ID=", "PBS_JOBID=", "LSB_JOBID=", "PE_HOSTFILE=", "FLUX_URI="}),
      has_any(plan.environment, {"PE_HOSTFILE="})};
  std::vector<std::string> entries;
  for (const std::string& entry : plan.environment)
    if (!belongs_to_a_job(entry) && !belongs_to_a_host(entry, batch_job)) entries.push_back(entry);
  Environment environment(std::move(entries));
  for (char** entry = environ; *entry; ++entry)
    if (belongs_to_a_host(*entry, batch_job) ||
        (is_in_slurm_step && is_set_by_slurm(*entry) && !belongs_to_a_job(*entry)))
      environment.set(*entry);
  if (!plan.own_cpus.empty())
    for (const std::string& entry : plan.environment)
      if (!belongs_to_a_job(entry)) environment.set(entry);
  for (const std::string& name : program.withheld) environment.unset(name);
  for (const std::string& entry : program.environment) environment.set(entry);
  return environment;
}

std::vector<std::string> rank_variables(const Plan& plan, const Environment& environment, int rank) {
  const Placement& placement = plan.placement;
  const int size = placement.rank_count(), local_rank = placement.local_index(rank);
  const int local_size = placement.ranks_on(placement.node_of(rank));
  std::vector<std::string> entries;
  const auto add = [&](std::initializer_list<std::string_view> names, int value) {
    for (const std::string_view name : names) entries.push_back(fmt::format("{}={}", name, value));
  };
  add({"PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK"}, rank);
  add({"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"}, size);
  add({"MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK",
       "MV2_COMM_WORLD_LOCAL_RANK"},
      local_rank);
  add({"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"}, local_size);
  // Another MPI would act on these two: libpmix looks for a server, and Open MPI's mpirun refuses to start.
  if (!plan.keeps_library && environment.get("WEFT_BOOTSTRAP") != "singleton") {
    add({"PMIX_RANK"}, rank);
    add({"OMPI_UNIVERSE_SIZE"}, std::max(plan.universe_size, size));
  }
  return entries;
}

}  // namespace weft::launcher
