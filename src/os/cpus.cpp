#include "os/cpus.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::os {
namespace {

// A CPU quota for each period, in whole cores. The quota is "max" or -1 where there is none.
std::optional<Size> cores_in_quota(std::string_view quota, std::string_view period) {
  const auto allowed = parse_integer(trim(quota));
  const auto per = parse_integer(trim(period));
  if (!allowed || !per || *allowed <= 0 || *per <= 0) return std::nullopt;
  return divide_up(*allowed, *per);
}

void migrate_into(const CpuSet& cpus, const CpuSet& allowed) {
  if (!cpus.has(::sched_getcpu()) && cpus.apply()) allowed.apply();
}

std::optional<Size> quota_in_unified_group(const std::string& folder) {
  const std::string text = read_file(folder + "/cpu.max").value_or("");
  const auto fields = split(text, ' ');
  return fields.size() == 2 ? cores_in_quota(fields[0], fields[1]) : std::nullopt;
}

std::optional<Size> quota_in_legacy_group(const std::string& folder) {
  const auto quota = read_file(folder + "/cpu.cfs_quota_us");
  if (!quota || quota->starts_with('-')) return std::nullopt;
  return cores_in_quota(*quota, read_file(folder + "/cpu.cfs_period_us").value_or(""));
}

// The quotas of a control group's ancestors limit it too. A container sees its own group as the top one.
Size tightest_quota(Size cores, const std::string& mount, std::string_view group,
                    std::optional<Size> (*quota_in)(const std::string&)) {
  if (group == "/") group = "";
  for (;; group = group.substr(0, group.rfind('/'))) {
    cores = std::min(cores, quota_in(mount + std::string(group)).value_or(cores));
    if (!group.starts_with('/')) return cores;
  }
}

}  // namespace

CpuSet CpuSet::allowed() {
  const CpuSet cpus = allowed_for(0);
  if (cpus.count() == 0) fail_system("cannot read the CPU affinity");
  return cpus;
}

CpuSet CpuSet::allowed_for(pid_t process) {
  CpuSet cpus;
  ::sched_getaffinity(process, sizeof cpus.bits_, cpus.bits_);
  return cpus;
}

CpuSet CpuSet::parse(std::string_view list) {
  CpuSet cpus;
  for (const std::string_view range : split(list, ',')) {
    const auto first = parse_integer(range.substr(0, range.find('-')));
    const auto last = parse_integer(range.substr(range.find('-') + 1));
    if (!first || !last) continue;
    for (Size cpu = *first; cpu <= *last && cpu < capacity; ++cpu) cpus.add(static_cast<int>(cpu));
  }
  return cpus;
}

CpuSet CpuSet::only(int cpu) {
  CpuSet cpus;
  cpus.add(cpu);
  return cpus;
}

std::vector<int> CpuSet::members() const {
  std::vector<int> cpus;
  for (int cpu = 0, wanted = count(); std::ssize(cpus) < wanted; ++cpu)
    if (has(cpu)) cpus.push_back(cpu);
  return cpus;
}

std::string CpuSet::list() const {
  std::string text;
  for (const int cpu : members()) {
    if (!has(cpu - 1))
      text += fmt::format("{}{}", text.empty() ? "" : ",", cpu);
    else if (!has(cpu + 1))
      text += fmt::format("-{}", cpu);
  }
  return text;
}

CpuSet& CpuSet::operator&=(const CpuSet& other) {
  CPU_AND_S(sizeof bits_, bits_, bits_, other.bits_);
  return *this;
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  CPU_OR_S(sizeof bits_, bits_, bits_, other.bits_);
  return *this;
}

int usable_cores(const CpuSet& cpus, const std::string& root) {
  Size cores = std::max(cpus.count(), 1);
  const std::string groups = read_file(root + "/proc/self/cgroup").value_or("");
  for (std::string_view line : split(groups, '\n')) {  // "ID:CONTROLLERS:GROUP"
    line.remove_prefix(line.find(':') + 1);
    const auto controllers = split(line.substr(0, line.find(':')), ',');
    const std::string_view group = line.substr(line.find(':') + 1);
    if (controllers.empty())
      cores = tightest_quota(cores, root + "/sys/fs/cgroup", group, quota_in_unified_group);
    else if (std::ranges::count(controllers, "cpu"))
      cores = tightest_quota(cores, root + "/sys/fs/cgroup/cpu", group, quota_in_legacy_group);
  }
  return static_cast<int>(cores);
}

void move_to_cpu(int cpu) {
  if (const CpuSet allowed = CpuSet::allowed(); allowed.has(cpu)) migrate_into(CpuSet::only(cpu), allowed);
}

void CpuShare::move_into() const {
  const CpuSet allowed = CpuSet::allowed();
  if (allowed.count() != cpus) return;
  CpuSet share;
  for (int cpu = 0, seen = 0; seen < cpus; ++cpu) {
    if (!allowed.has(cpu)) continue;
    if (is_oversubscribed() ? seen == index % cpus : seen * count / cpus == index) share.add(cpu);
    ++seen;
  }
  migrate_into(share, allowed);
}

}  // namespace weft::os
