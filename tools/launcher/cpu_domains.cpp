#include "launcher/cpu_domains.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/text_files.hpp"
#include "node/topology.hpp"

namespace weft::launcher {

using os::CpuSet;

std::vector<CpuSet> CpuDomains::divide(std::string_view level) const {
  using Level = NodeTopology::Level;
  const std::map<std::string_view, Level> levels{
      {"cpu", Level::thread}, {"hwthread", Level::thread}, {"core", Level::core}, {"l1cache", Level::l1},
      {"l2cache", Level::l2}, {"l3cache", Level::l3},      {"numa", Level::numa}, {"socket", Level::socket}};
  return NodeTopology(root_).divide(levels.at(level), allowed_);
}

const std::vector<CpuSet>& CpuDomains::all(const std::string& level) {
  if (const auto known = domains_.find(level); known != domains_.end()) return known->second;
  std::vector<CpuSet> domains = divide(level);
  // The kernel numbers sockets and NUMA domains in order already. The others are sorted by what holds them.
  std::vector<std::string> outer;
  if (level != "cpu" && level != "socket" && level != "numa") outer = {"socket", "numa"};
  if (level == "core" || level == "l1cache" || level == "l2cache") outer.emplace_back("l3cache");
  if (level == "hwthread") outer = {"core"};
  std::multimap<std::vector<Size>, CpuSet> sorted;
  for (const CpuSet& domain : domains) {
    const int cpu = domain.members().front();
    std::vector<Size> holders;
    for (const std::string& name : outer) {
      const std::vector<CpuSet>& larger = all(name);
      holders.push_back(
          std::find_if(larger.begin(), larger.end(), [&](const CpuSet& set) { return set.has(cpu); }) -
          larger.begin());
    }
    sorted.emplace(std::move(holders), domain);
  }
  domains.clear();
  for (const auto& entry : sorted) domains.push_back(entry.second);
  return domains_[level] = std::move(domains);
}

std::vector<CpuSet> CpuDomains::inside(const std::string& level, const CpuSet& area) {
  std::vector<CpuSet> parts;
  for (CpuSet domain : all(level))
    if ((domain &= area).count() > 0) parts.push_back(domain);
  return parts;
}

std::optional<CpuSet> CpuDomains::numbered(const std::string& level, const CpuSet& area, int number) {
  if (level == "cpu") return area.has(number) ? std::optional(CpuSet::only(number)) : std::nullopt;
  const bool is_physical = level == "physical";
  const std::vector<CpuSet> domains = inside(is_physical ? "core" : level, area);
  for (int index = 0; index < std::ssize(domains); ++index)
    if (is_physical ? domains[index].has(number) : index == number) return domains[index];
  return std::nullopt;
}

std::optional<CpuSet> CpuDomains::find_piece(const std::string& level, std::string_view piece) {
  const auto fields = split(piece, ':');
  const std::string levels[] = {fields.size() == 1 ? level : "socket", fields.size() == 2 ? level : "core",
                                "hwthread"};
  std::vector<CpuSet> areas{allowed_};
  for (std::size_t depth = 0; depth < fields.size(); ++depth) {
    if (fields[depth] == "*") continue;
    std::vector<CpuSet> chosen;
    for (const CpuSet& area : areas) {
      for (const int number : parse_numbers(fields[depth], most_cpus)) {
        const auto domain = numbered(levels[depth], area, number);
        if (!domain) return std::nullopt;
        chosen.push_back(*domain);
      }
    }
    areas = std::move(chosen);
  }
  CpuSet cpus;
  for (const CpuSet& area : areas) cpus |= area;
  return cpus;
}

std::optional<CpuSet> CpuDomains::find(const std::string& level, std::string_view list) {
  CpuSet cpus;
  for (const std::string_view piece : split(list, ';')) {
    const auto found = find_piece(level, piece);
    if (!found) return std::nullopt;
    cpus |= *found;
  }
  return cpus;
}

void check_cpu_list(std::string_view list) {
  const auto pieces = split(list, ';');
  if (pieces.empty()) fail(ErrorClass::arg, "the list of CPUs is empty");
  for (const std::string_view piece : pieces) {
    const auto fields = split(piece, ':');
    if (fields.size() > 3 || std::ssize(fields) != std::count(piece.begin(), piece.end(), ':') + 1)
      fail(ErrorClass::arg, "'{:.80}' is not a list of CPUs, such as 0-3,8 or SOCKET:CORES", piece);
    for (const std::string_view field : fields)
      if (field != "*") parse_numbers(field, most_cpus);
  }
}

}  // namespace weft::launcher
