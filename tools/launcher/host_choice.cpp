#include "launcher/host_choice.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/allocation.hpp"
#include "launcher/capture.hpp"
#include "launcher/cpu_domains.hpp"
#include "launcher/remote_shell.hpp"

namespace weft::launcher {
namespace {

constexpr double seconds_to_count_cores = 20;

bool is_relative(const HostEntry& entry) {
  return entry.host.starts_with('+') || entry.host.starts_with('^');
}

// Hosts that are picked from a file keep their login and their max_slots, which a host's entries share.
void adopt_host_keys(HostList& hosts, const HostIndex& index) {
  std::map<const HostEntry*, int> entries_left, slots_taken;
  for (const HostEntry& entry : hosts) ++entries_left[index.find(entry.host)];
  for (HostEntry& entry : hosts) {
    const HostEntry* listed = index.find(entry.host);
    if (!listed) continue;
    adopt_login(entry, *listed);
    if (listed->most_slots == most_ranks) continue;
    const int left = std::min(entry.most_slots, listed->most_slots - slots_taken[listed]);
    entry.slots = std::min(entry.slots, left);
    entry.most_slots = --entries_left[listed] == 0 || entry.slots < 0 ? left : entry.slots;
    slots_taken[listed] += entry.most_slots;
  }
}

}  // namespace

HostChoice::HostChoice(Options& options, const Environment& environment, const Plan& plan)
    : options_(options), environment_(environment), plan_(plan), own_name_(host_name()) {}

bool HostChoice::is_local(std::string_view host) const {
  return options_.launch_with == "fork" || is_loopback_name(host) || is_same_host(host, own_name_) ||
         host == environment_.get("SLURMD_NODENAME") || host == options_.mapping.own_name ||
         (options_.is_spawned() && host == environment_.get(job_variable::host));
}

// A scheduler's host file is on the first host only, so an mpiexec inside another job may not find it. And
// FLUX_URI is often passed into containers that have no flux command.
const HostList& HostChoice::allocation() {
  if (allocation_) return *allocation_;
  try {
    return allocation_.emplace(allocated_hosts(environment_));
  } catch (const Error& error) {
    if (environment_.get("PMI_RANK").empty() && scheduler_of(environment_) != Scheduler::flux) throw;
    options_.notes.push_back(fmt::format("the allocation is not used: {}", error.message()));
    return allocation_.emplace();
  }
}

const HostList& HostChoice::default_hosts() {
  if (default_hosts_) return *default_hosts_;
  const Mapping& mapping = options_.mapping;
  const std::string& file =
      !mapping.host_file.empty() || has_allocation() ? mapping.host_file : mapping.default_host_file;
  // The default host file that is installed with Open MPI has only comments.
  HostList hosts;
  if (!file.empty())
    hosts = resolve(read_host_file(file, options_.ignored, /*may_be_empty=*/true), Source::host_file, {});
  if (hosts.empty()) hosts = allocation();
  if (hosts.empty()) {
    uses_this_host_ = mapping.added.empty();
    hosts = {{own_name_, HostEntry::one_for_each_core}};
    count_cores(hosts);
  }
  for (const HostEntry& entry : resolve(mapping.added, Source::list, {})) hosts.push_back(entry);
  return default_hosts_.emplace(std::move(hosts));
}

// The host file of the first part, which Open MPI applies to all.
const HostList& HostChoice::job_file() {
  const Part& first = options_.parts[0];
  if (!job_file_ && first.filed.empty()) job_file_.emplace();
  if (!job_file_)
    job_file_ = resolve(first.filed, first.has_machine_file ? Source::machine_file : Source::host_file, {});
  return *job_file_;
}

HostList HostChoice::hosts_of(const Part& part) {
  HostList hosts;
  if (&part != options_.parts.data() && !part.filed.empty())
    hosts = resolve(part.filed, part.has_machine_file ? Source::machine_file : Source::host_file, {});
  if (hosts.empty()) hosts = job_file();
  if (hosts.empty() && std::any_of(part.listed.begin(), part.listed.end(), is_relative))
    hosts = default_hosts();
  if (!part.listed.empty()) hosts = resolve(part.listed, Source::list, hosts);
  if (part.listed.empty() && part.filed.empty()) return default_hosts();
  for (const HostEntry& entry : hosts) used_.emplace(without_user(entry.host));
  return hosts;
}

HostList HostChoice::spare_hosts() {
  HostList hosts = job_file();
  if (!default_hosts_)
    for (const HostEntry& entry : resolve(options_.mapping.added, Source::list, {})) hosts.push_back(entry);
  return hosts;
}

// `known` are the hosts that `typed` picks from. If there are none, it picks from the allocation.
HostList HostChoice::resolve(const HostList& typed, Source source, const HostList& known) {
  HostList hosts = typed;
  if (std::any_of(typed.begin(), typed.end(), is_relative))
    hosts = expand_relative_names(typed, known.empty() ? allocation() : known);
  assign_slots(hosts, source, known);
  has_counted_cores_ =
      has_counted_cores_ || std::any_of(hosts.begin(), hosts.end(), [](const HostEntry& entry) {
        return entry.slots == HostEntry::one_for_each_core;
      });
  count_cores(hosts);
  return hosts;
}

HostList HostChoice::expand_relative_names(const HostList& typed, const HostList& known) {
  const HostList available = merged(known);
  std::set<std::string> taken = used_;
  for (const HostEntry& entry : typed)
    taken.emplace(without_user(entry.host.substr(entry.host.starts_with('^'))));
  HostList hosts;
  const auto add = [&](HostEntry found, const HostEntry& relative) {
    if (relative.slots != HostEntry::unstated) found.slots = relative.slots;
    taken.emplace(without_user(hosts.emplace_back(std::move(found)).host));
  };
  for (const HostEntry& entry : typed) {
    if (entry.host.starts_with("+n")) {
      const Size index = parse_integer(entry.host.substr(2)).value_or(0);
      if (index >= std::ssize(available))
        fail(ErrorClass::arg, "there is no host {}: the allocation or host file has {}, counted from +n0",
             entry.host, available.size());
      add(available[index], entry);
    } else if (entry.host.starts_with("+e")) {
      const std::optional<Size> wanted = parse_integer(text_after(entry.host, ':'));
      Size found = 0;
      for (const HostEntry& candidate : available) {
        if (found == wanted || taken.contains(std::string(without_user(candidate.host)))) continue;
        add(candidate, entry);
        ++found;
      }
      if (found < wanted.value_or(1))
        fail(ErrorClass::arg, "{} asks for unused hosts, but the allocation or host file has {} left",
             entry.host, found);
    } else if (!entry.host.starts_with('^')) {
      hosts.push_back(entry);
    }
  }
  if (hosts.empty()) hosts = known;
  for (const HostEntry& entry : typed)
    if (entry.host.starts_with('^'))
      std::erase_if(hosts, [&](const HostEntry& other) {
        return is_same_host(without_user(other.host), without_user(entry.host.substr(1)));
      });
  if (hosts.empty()) fail(ErrorClass::arg, "{} leaves no host", typed.back().host);
  return hosts;
}

// A host without a count has one slot for each time that it is named. But Open MPI gives a slot for each core
// to a host that a file names once, and Intel MPI does that everywhere except in a machine file.
void HostChoice::assign_slots(HostList& hosts, Source source, const HostList& known) {
  const Mapping& mapping = options_.mapping;
  const bool is_intel = options_.convention == Convention::intel;
  const bool needs_counts = !mapping.is_sequential && mapping.ranks.empty();
  const bool fills_hosts =
      needs_counts && (is_intel ? source != Source::machine_file
                                : options_.convention == Convention::open_mpi && source != Source::list);
  std::map<std::string, int> mentions;
  for (const HostEntry& entry : hosts) ++mentions[entry.host];
  const auto is_unstated = [](const HostEntry& entry) { return entry.slots == HostEntry::unstated; };
  const bool asks_allocation =
      fills_hosts && known.empty() && std::any_of(hosts.begin(), hosts.end(), is_unstated);
  const HostIndex index(asks_allocation ? allocation() : known);

  std::set<std::string> seen;
  for (HostEntry& entry : hosts) {
    const bool is_first = seen.insert(entry.host).second, is_single = mentions[entry.host] == 1;
    const HostEntry* listed = index.find(entry.host);
    if (!is_unstated(entry)) continue;
    if (fills_hosts && is_intel && !is_first)
      entry.slots = 0;
    else if (!needs_counts || (!is_single && !(fills_hosts && is_intel)) || (!fills_hosts && !listed))
      entry.slots = 1;
    else if (listed)
      entry.slots = listed->slots;
    else if (mapping.default_slots > 0 || mapping.ranks_per_node > 0)
      entry.slots = mapping.default_slots > 0 ? mapping.default_slots : mapping.ranks_per_node;
    else
      entry.slots = HostEntry::one_for_each_core;
  }
  adopt_host_keys(hosts, index);
}

// Other hosts are asked over ssh, since a login node is often unlike them.
void HostChoice::count_cores(HostList& hosts) {
  const std::string& unit = plan_.binding.unit;
  const auto set_slots = [&](HostEntry& entry, Size cores) {
    // Binding ignores a list with a core that the host lacks.
    const std::set<int>& listed = options_.listed_cores;
    if (!listed.empty() && *listed.rbegin() < cores) cores = std::ssize(listed);
    const Size slots = std::clamp<Size>(cores / std::max(options_.cpus_per_rank, 1), 1, most_cpus);
    entry.slots = std::min(static_cast<int>(slots), entry.most_slots);
  };
  std::vector<HostEntry*> asked;
  std::vector<std::vector<std::string>> commands;
  for (HostEntry& entry : hosts) {
    if (entry.slots != HostEntry::one_for_each_core) continue;
    if (is_local(entry.host)) {
      set_slots(entry, CpuDomains().count(unit));
      continue;
    }
    asked.push_back(&entry);
    commands.push_back(ssh_command(plan_, entry.host, entry.port, "--count " + unit));
  }
  const auto answers = capture_outputs(commands, environment_.get("PATH"), seconds_to_count_cores);
  const std::size_t earlier = uncounted_.size();
  for (std::size_t i = 0; i < asked.size(); ++i) {
    std::optional<Size> cores;
    const std::string answer = answers[i].value_or("");  // a login shell may print more
    for (const std::string_view line : split(answer, '\n'))
      if (line.starts_with(count_label)) cores = parse_integer(line.substr(count_label.size()));
    set_slots(*asked[i], cores.value_or(1));
    if (!cores) uncounted_.push_back(*asked[i]);
  }
  const std::size_t failures = uncounted_.size() - earlier;
  if (failures > 0)
    options_.notes.push_back(fmt::format(
        "cannot count the cores of {}{} with `{}`; such a host gets one slot", uncounted_[earlier].host,
        failures > 1 ? fmt::format(" and {} more", failures - 1) : "", plan_.ssh));
}

void HostChoice::require_counted_cores(const HostList& hosts) const {
  const HostIndex uncounted(uncounted_);
  for (const HostEntry& entry : hosts)
    if (uncounted.find(entry.host))
      fail(ErrorClass::other,
           "cannot count the cores of {0} with `{1}`, so the number of ranks is unknown. Check that `{1} {0} "
           "true` works without a password, or give -n or the host's slots",
           entry.host, plan_.ssh);
}

}  // namespace weft::launcher
