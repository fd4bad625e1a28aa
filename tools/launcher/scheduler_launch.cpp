#include "launcher/scheduler_launch.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "launcher/slurm_step.hpp"
#include "launcher/text_files.hpp"
#include "launcher/words.hpp"

namespace weft::launcher {
namespace {

std::string starter_name(Scheduler scheduler) {
  switch (scheduler) {
    case Scheduler::slurm: return "srun";
    case Scheduler::lsf: return "blaunch";
    case Scheduler::grid_engine: return "qrsh";
    case Scheduler::flux: return "flux";
    default: return "";
  }
}

// HostEntry::group of each allocated host.
std::map<std::string, int> groups_of_hosts(const Environment& environment) {
  std::map<std::string, int> groups;
  for (const HostEntry& entry : allocated_hosts(environment)) groups.emplace(entry.host, entry.group);
  return groups;
}

bool has_any_child_exited() {
  siginfo_t child{};
  return ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0;
}

}  // namespace

std::optional<std::string> find_starter(Scheduler scheduler, const Environment& environment) {
  const std::string name = starter_name(scheduler);
  std::string folders(environment.get("PATH"));
  if (scheduler == Scheduler::lsf) folders += fmt::format(":{}", environment.get("LSF_BINDIR"));
  if (scheduler == Scheduler::grid_engine)
    folders += fmt::format(":{}/bin/{}", environment.get("SGE_ROOT"), environment.get("ARC"));
  return name.empty() ? std::nullopt : find_program(name, folders);
}

SchedulerLaunch::SchedulerLaunch(const Job& job)
    : job_(job), deadline_(job.plan.launch_timeout > 0 ? from_now(job.plan.launch_timeout) : never) {
  std::vector<std::string> hosts = job.plan.hosts;
  if (job.local_node) hosts.erase(hosts.begin() + *job.local_node);
  Pipe output = open_pipe();
  listener_.emplace(job.settings, hosts, std::move(output.read_end));

  const os::Descriptor input = open_null_device(), errors = errors_.open();
  const std::array standard{input.get(), output.write_end.get(), errors.get()};
  if (job.starter == Scheduler::slurm)
    start_with_srun(hosts, standard);
  else if (job.starter == Scheduler::flux)
    start_with_flux(hosts, standard);
  else
    start_on_each(hosts, standard);
}

SchedulerLaunch::~SchedulerLaunch() {
  cancel();
  const Nanoseconds deadline = now() + 5 * os::second;
  for (const Starter& starter : starters_)
    if (starter.pid != 0) await_exit(starter.pid, deadline);
}

// A step has nodes of only one component of a heterogeneous job.
void SchedulerLaunch::start_with_srun(const std::vector<std::string>& hosts, std::array<int, 3> standard) {
  std::vector<std::string> task{"--input=none", job_.plan.launcher, "--relay"};
  for (std::string& word : listener_->address()) task.push_back(std::move(word));
  const bool is_heterogeneous = !environment_.get("SLURM_JOB_NODELIST_HET_GROUP_0").empty();
  std::map<std::string, int> groups =
      is_heterogeneous ? groups_of_hosts(environment_) : std::map<std::string, int>();
  std::map<int, std::vector<std::string>> components;
  for (const std::string& host : hosts) components[groups[host]].push_back(host);
  for (const auto& [component, members] : components)
    starters_.push_back({spawn_srun(members, task, standard, job_.plan.tolerates_faults,
                                    is_heterogeneous ? std::optional(component) : std::nullopt),
                         members});
}

// `flux exec` takes the ranks of brokers, or with --jobid the positions of hosts in the job.
void SchedulerLaunch::start_with_flux(const std::vector<std::string>& hosts, std::array<int, 3> standard) {
  const std::string job(environment_.get("FLUX_JOB_ID"));
  const HostList allocated = allocated_hosts(environment_);
  std::set<Size> ranks;
  for (const std::string& host : hosts) {
    const auto found = std::find_if(allocated.begin(), allocated.end(),
                                    [&](const HostEntry& entry) { return is_same_host(entry.host, host); });
    if (found == allocated.end())
      fail(ErrorClass::arg, "{} is not in the Flux allocation; give --launcher ssh to reach it all the same",
           host);
    ranks.insert(job.empty() ? found->group : found - allocated.begin());
  }
  std::string list;
  for (const Size rank : ranks) list += fmt::format("{}{}", list.empty() ? "" : ",", rank);
  std::vector<std::string> words{"flux", "exec", "--noinput", "--rank=" + list};
  if (!job.empty()) words.push_back("--jobid=" + job);
  words.insert(words.end(), {job_.plan.launcher, "--relay-on", "localhost"});
  for (std::string& word : listener_->address()) words.push_back(std::move(word));
  start(std::move(words), hosts, standard);
}

// blaunch and qrsh stand in for ssh: they take a host, and a command that a shell reads there.
void SchedulerLaunch::start_on_each(const std::vector<std::string>& hosts, std::array<int, 3> standard) {
  const std::string address = joined(listener_->address(), " ");
  for (const std::string& host : hosts) {
    std::vector<std::string> words{"blaunch", "-n"};
    if (job_.starter == Scheduler::grid_engine) words = {"qrsh", "-inherit", "-nostdin"};
    words.push_back(host);
    words.push_back(fmt::format("{} --relay-on {} {}", quoted_for_shell(job_.plan.launcher), host, address));
    start(std::move(words), {host}, standard);
  }
}

void SchedulerLaunch::start(std::vector<std::string> words, std::vector<std::string> hosts,
                            std::array<int, 3> standard) {
  const std::string path = find_starter(job_.starter, environment_).value_or(words[0]);
  const pid_t pid = spawn({Role::child, path.c_str(), pointers_to(words).data(),
                           pointers_to(environment_for_scheduler().entries()).data(), standard});
  starters_.push_back({pid, std::move(hosts)});
}

void SchedulerLaunch::watch(Poller& poller) {
  errors_.watch(poller);
  if (!listener_) return;
  listener_->watch(poller);
  poller.at(deadline_, [] {});
}

std::optional<std::string> SchedulerLaunch::check(Subtree& subtree) {
  if (!listener_) return std::nullopt;
  if (listener_->missing().empty()) {
    for (int node = 0; node < std::ssize(job_.plan.hosts); ++node)
      if (node != job_.local_node)
        subtree.add_relay(node, std::move(listener_->connected().at(job_.plan.hosts[node])));
    listener_.reset();
    return std::nullopt;
  }
  auto failure = find_failure();
  if (failure) cancel();
  return failure;
}

// A relay runs until the job ends, so a command that has exited has failed.
std::optional<std::string> SchedulerLaunch::find_failure() {
  if (now() >= deadline_)
    return describe_failure(
        {listener_->missing().begin(), listener_->missing().end()},
        fmt::format("no answer for {} s (WEFT_LAUNCH_TIMEOUT)", job_.plan.launch_timeout));
  if (!has_any_child_exited()) return std::nullopt;
  for (Starter& starter : starters_) {
    int status = 0;
    if (::waitpid(starter.pid, &status, WNOHANG) <= 0) continue;
    starter.pid = 0;
    std::vector<std::string> hosts = starter.hosts;
    std::erase_if(hosts, [&](const std::string& host) { return !listener_->missing().contains(host); });
    return describe_failure(hosts.empty() ? starter.hosts : hosts,
                            starter_name(job_.starter) + ' ' + describe_exit(status));
  }
  return std::nullopt;
}

std::string SchedulerLaunch::describe_failure(const std::vector<std::string>& hosts, std::string_view cause) {
  return fmt::format(
      "cannot start the job on {}{}: {}{}{}", hosts.front(),
      hosts.size() > 1 ? fmt::format(" and {} more", hosts.size() - 1) : "", cause, errors_.quote(),
      job_.starter == Scheduler::slurm ? "" : "\n  --launcher ssh reaches the hosts without the scheduler.");
}

void SchedulerLaunch::cancel() {
  for (const Starter& starter : starters_)
    if (listener_ && starter.pid != 0) ::kill(starter.pid, SIGTERM);
  listener_.reset();
}

}  // namespace weft::launcher
