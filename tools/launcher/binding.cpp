#include "launcher/binding.hpp"

#include <algorithm>
#include <map>

#include "node/topology.hpp"

namespace weft::launcher {
namespace {

using os::CpuSet;

// Consecutive ranks share a domain, as they talk most to each other.
std::vector<CpuSet> distribute(const std::vector<CpuSet>& domains, int ranks) {
  std::vector<CpuSet> sets;
  for (int rank = 0; rank < ranks; ++rank) sets.push_back(domains[rank * domains.size() / ranks]);
  return sets;
}

// The CPUs of `width` consecutive domains from `index * width` on, wrapping around.
CpuSet run_of(const std::vector<CpuSet>& domains, Size index, int width) {
  CpuSet cpus;
  for (int i = 0; i < width; ++i) cpus |= domains[(index * width + i) % domains.size()];
  return cpus;
}

// By default ranks are bound only to NUMA domains, and only if every domain gets the same load. Several jobs
// on one node then cannot overload one domain.
std::vector<CpuSet> bind_by_default(int ranks, const CpuSet& allowed, const std::string& root) {
  const std::vector<CpuSet> domains = find_domains("numa", allowed, root);
  const bool alike = std::all_of(domains.begin(), domains.end(),
                                 [&](const CpuSet& domain) { return domain.count() == domains[0].count(); });
  if (domains.size() < 2 || !alike || ranks % domains.size() != 0) return {};
  return distribute(domains, ranks);
}

}  // namespace

std::vector<CpuSet> find_domains(std::string_view kind, const CpuSet& allowed, const std::string& root) {
  using Level = NodeTopology::Level;
  const std::map<std::string_view, Level> levels{{"hwthread", Level::thread},
                                                 {"core", Level::core},
                                                 {"l3cache", Level::l3},
                                                 {"numa", Level::numa},
                                                 {"socket", Level::socket}};
  return NodeTopology(root).divide(levels.at(kind), allowed);
}

std::vector<CpuSet> bind_ranks(const Plan& plan, int ranks, const CpuSet& allowed, const std::string& root) {
  if (plan.bind_to == "none") return {};
  if (plan.bind_to == "auto" && plan.spread_over.empty()) return bind_by_default(ranks, allowed, root);
  if (plan.bind_to == "auto") return distribute(find_domains(plan.spread_over, allowed, root), ranks);
  const bool is_small = plan.bind_to == "core" || plan.bind_to == "hwthread";
  if (!is_small && plan.spread_over.empty())
    return distribute(find_domains(plan.bind_to, allowed, root), ranks);

  std::vector<std::vector<CpuSet>> areas;
  for (const CpuSet& area :
       plan.spread_over.empty() ? std::vector{allowed} : find_domains(plan.spread_over, allowed, root))
    areas.push_back(find_domains(plan.bind_to, area, root));
  std::vector<CpuSet> sets;
  for (int rank = 0; rank < ranks; ++rank)
    sets.push_back(
        run_of(areas[rank % areas.size()], rank / std::ssize(areas), is_small ? plan.cpus_per_rank : 1));
  return sets;
}

int StartCpus::assign(int local_rank, int current_cpu, const CpuSet& allowed) {
  int& chosen = cpus_[local_rank];
  if (chosen >= 0 || std::ssize(cpus_) < 2) return chosen;
  std::vector<int> cpus = allowed.members();
  std::rotate(cpus.begin(), std::lower_bound(cpus.begin(), cpus.end(), current_cpu), cpus.end());
  const auto free = std::find_if(cpus.begin(), cpus.end(), [&](int cpu) { return !taken_.has(cpu); });
  if (free == cpus.end()) return -1;
  taken_.add(*free);
  return chosen = *free;
}

}  // namespace weft::launcher
