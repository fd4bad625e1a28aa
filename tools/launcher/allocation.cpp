#include "launcher/allocation.hpp"

#define JSON_NO_IO
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/capture.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

constexpr double seconds_for_flux = 30;

// "2(x3),1" gives the first three hosts two slots each, and the next one.
void assign_slurm_counts(std::span<HostEntry> hosts, std::string_view counts) {
  auto host = hosts.begin();
  for (const std::string_view item : split(counts, ',')) {
    const std::size_t opening = item.find("(x");
    const int slots = parse_slots(item.substr(0, opening));
    int repeats = opening == std::string_view::npos
                      ? 1
                      : parse_slots(item.substr(opening + 2, item.size() - opening - 3));
    for (; repeats > 0 && host != hosts.end(); --repeats) (host++)->slots = slots;
  }
}

// In a heterogeneous job each component has these variables with a suffix. Without it they are the first's.
HostList slurm_hosts(const Environment& environment) {
  const bool is_heterogeneous = !environment.get("SLURM_JOB_NODELIST_HET_GROUP_0").empty();
  HostList hosts;
  for (int group = 0; group == 0 || is_heterogeneous; ++group) {
    const std::string suffix = is_heterogeneous ? fmt::format("_HET_GROUP_{}", group) : "";
    const auto either = [&](const char* first, const char* second) {
      const std::string_view value = environment.get(first + suffix);
      return value.empty() ? environment.get(second + suffix) : value;
    };
    const std::string_view pattern = either("SLURM_JOB_NODELIST", "SLURM_NODELIST");
    if (pattern.empty()) break;
    const std::size_t first = hosts.size();
    for (std::string& host : expand_host_pattern(pattern))
      hosts.push_back({.host = std::move(host), .slots = 1, .group = group});
    assign_slurm_counts(std::span(hosts).subspan(first),
                        either("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"));
  }
  return hosts;
}

// A line without a count is one slot.
HostList hosts_in_file(const Environment& environment, const char* variable) {
  try {
    std::vector<std::string> ignored;
    HostList hosts = read_host_file(std::string(environment.get(variable)), ignored);
    for (HostEntry& entry : hosts) {
      checked_host(entry.host);
      if (entry.slots < 0) entry.slots = 1;
    }
    return hosts;
  } catch (const Error& error) {
    fail(error.error_class(), "{}: {}", variable, error.message());
  }
}

// LSB_MCPU_HOSTS is "HOST SLOTS HOST SLOTS ...". LSF leaves out the variables that would be too long.
HostList lsf_hosts(const Environment& environment) {
  HostList hosts;
  const auto words = split(environment.get("LSB_MCPU_HOSTS"), ' ');
  if (words.size() % 2 != 0) fail(ErrorClass::arg, "LSB_MCPU_HOSTS is not pairs of a host and its slots");
  for (std::size_t i = 0; i < words.size(); i += 2)
    hosts.push_back({checked_host(words[i]), parse_slots(words[i + 1])});
  if (!hosts.empty()) return hosts;
  if (!environment.get("LSB_DJOB_HOSTFILE").empty()) return hosts_in_file(environment, "LSB_DJOB_HOSTFILE");
  for (const std::string_view host : split(environment.get("LSB_HOSTS"), ' '))
    hosts.push_back({checked_host(host), 1});
  return hosts;
}

// The script of `flux batch` has an instance of Flux to itself. A task of `flux run` has only its job's
// share.
HostList flux_hosts(const Environment& environment) {
  const std::string job(environment.get("FLUX_JOB_ID"));
  std::vector<std::string> command{"flux", "kvs", "get", "resource.R"};
  if (!job.empty()) command = {"flux", "job", "info", job, "R"};
  const auto resources = capture_outputs({command}, environment.get("PATH"), seconds_for_flux)[0];
  if (!resources) fail(ErrorClass::other, "FLUX_URI is set, but `{}` fails", joined(command, " "));
  return parse_flux_resources(*resources);
}

}  // namespace

Scheduler scheduler_of(const Environment& environment) {
  const std::pair<const char*, Scheduler> signs[] = {{"FLUX_URI", Scheduler::flux},
                                                     {"SLURM_JOB_NODELIST", Scheduler::slurm},
                                                     {"SLURM_NODELIST", Scheduler::slurm},
                                                     {"SLURM_JOB_NODELIST_HET_GROUP_0", Scheduler::slurm},
                                                     {"PBS_NODEFILE", Scheduler::pbs},
                                                     {"LSB_MCPU_HOSTS", Scheduler::lsf},
                                                     {"LSB_DJOB_HOSTFILE", Scheduler::lsf},
                                                     {"LSB_HOSTS", Scheduler::lsf},
                                                     {"PE_HOSTFILE", Scheduler::grid_engine},
                                                     {"COBALT_NODEFILE", Scheduler::cobalt},
                                                     {"LOADL_HOSTFILE", Scheduler::load_leveler}};
  for (const auto& [variable, scheduler] : signs)
    if (!environment.get(variable).empty()) return scheduler;
  return Scheduler::none;
}

HostList allocated_hosts(const Environment& environment) {
  switch (scheduler_of(environment)) {
    case Scheduler::none: break;
    case Scheduler::flux: return flux_hosts(environment);
    case Scheduler::slurm: return slurm_hosts(environment);
    case Scheduler::pbs: return hosts_in_file(environment, "PBS_NODEFILE");
    case Scheduler::lsf: return lsf_hosts(environment);
    case Scheduler::grid_engine: return hosts_in_file(environment, "PE_HOSTFILE");
    case Scheduler::cobalt: return hosts_in_file(environment, "COBALT_NODEFILE");
    case Scheduler::load_leveler: return hosts_in_file(environment, "LOADL_HOSTFILE");
  }
  return {};
}

// "nodelist" names the hosts in the order of their brokers' ranks.
HostList parse_flux_resources(const std::string& json) try {
  const nlohmann::json execution = nlohmann::json::parse(json).at("execution");
  std::map<int, int> cores_of_broker;
  for (const nlohmann::json& set : execution.at("R_lite")) {
    const auto cores = parse_numbers(set.at("children").at("core").get<std::string>(), most_ranks).size();
    for (const int broker : parse_numbers(set.at("rank").get<std::string>(), most_ranks))
      cores_of_broker[broker] += static_cast<int>(cores);
  }
  HostList hosts;
  for (const nlohmann::json& pattern : execution.at("nodelist"))
    for (std::string& host : expand_host_pattern(pattern.get<std::string>()))
      hosts.push_back({std::move(host)});
  if (hosts.size() != cores_of_broker.size())
    fail(ErrorClass::other, "Flux's resource set has {} hosts for {} brokers", hosts.size(),
         cores_of_broker.size());
  auto host = hosts.begin();
  for (const auto& [broker, cores] : cores_of_broker) {
    host->group = broker;
    (host++)->slots = cores;
  }
  return hosts;
} catch (const nlohmann::json::exception& error) {
  fail(ErrorClass::other, "Flux's resource set is not understood: {}", error.what());
}

}  // namespace weft::launcher
