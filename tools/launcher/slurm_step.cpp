#include "launcher/slurm_step.hpp"

#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "bootstrap/job_variables.hpp"
#include "launcher/environment.hpp"
#include "os/exit_status.hpp"

namespace weft::launcher {
namespace {

// The step takes one task on each host, but must see all the CPUs that the allocation has there.
std::vector<std::string> srun_command(const std::vector<std::string>& hosts) {
  std::string list;
  for (const std::string& host : hosts) list += (list.empty() ? "" : ",") + host;
  return {"srun",
          fmt::format("--nodes={}", hosts.size()),
          fmt::format("--ntasks={}", hosts.size()),
          "--ntasks-per-node=1",
          "--nodelist=" + list,
          "--overlap",
          "--cpu-bind=none",
          "--mpi=none",
          "--export=ALL",
          "--input=none",
          "--kill-on-bad-exit=1",
          "--job-name=weft"};
}

}  // namespace

SlurmStep::SlurmStep(const Job& job)
    : job_(job), deadline_(job.plan.launch_timeout > 0 ? from_now(job.plan.launch_timeout) : never) {
  std::vector<std::string> hosts = job.plan.hosts;
  if (job.local_node) hosts.erase(hosts.begin() + *job.local_node);
  switchboard_.emplace(job.settings, job.plan.secret, hosts);

  std::vector<std::string> words = srun_command(hosts);
  words.insert(words.end(), {job.plan.launcher, "--relay"});
  for (std::string& word : switchboard_->address()) words.push_back(std::move(word));
  Environment environment = Environment::of_this_process();
  environment.set(job_variable::secret, job.plan.secret);
  const os::Descriptor null = open_null_device(), errors = errors_.open();
  srun_ = spawn({Role::dependant,
                 "srun",
                 pointers_to(words).data(),
                 pointers_to(environment.entries()).data(),
                 {null.get(), errors.get(), errors.get()}});
}

SlurmStep::~SlurmStep() {
  cancel();
  if (srun_ != 0) await_exit(srun_, now() + 5 * os::second);
}

void SlurmStep::watch(Poller& poller) {
  errors_.watch(poller);
  if (!switchboard_) return;
  switchboard_->watch(poller);
  poller.at(deadline_, [] {});
}

std::optional<std::string> SlurmStep::check(Subtree& subtree) {
  if (!switchboard_) return std::nullopt;
  const std::set<std::string>& missing = switchboard_->missing();
  if (missing.empty()) {
    for (int node = 0; node < std::ssize(job_.plan.hosts); ++node)
      if (node != job_.local_node)
        subtree.add_relay(node, Link(std::move(switchboard_->arrived().at(job_.plan.hosts[node]))));
    switchboard_.reset();
    return std::nullopt;
  }
  if (errors_.is_open() && now() < deadline_) return std::nullopt;

  const std::string cause =
      errors_.is_open()
          ? fmt::format("no answer for {} s (WEFT_LAUNCH_TIMEOUT)", job_.plan.launch_timeout)
          : "srun " + os::describe_exit(await_exit(std::exchange(srun_, 0), now() + os::second));
  const std::string words = fmt::format(
      "cannot start the job on {}{}: {}{}", *missing.begin(),
      missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "", cause, errors_.quote());
  cancel();
  return words;
}

void SlurmStep::cancel() {
  if (switchboard_ && srun_ != 0) ::kill(srun_, SIGTERM);
  switchboard_.reset();
}

}  // namespace weft::launcher
