// The text that `weft doctor` prints: a table of hosts and rails, and then the findings.
#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "launcher/words.hpp"
#include "weft/doctor/results.hpp"
#include "weft/host_info.hpp"

namespace weft::doctor {
namespace {

using TableRow = std::array<std::string, 8>;

// Empty if the rail was not tried.
std::string count_reached(const HostResult& result, const std::string& rail) {
  int tried = 0, healthy = 0;
  for (const PathResult& path : result.crossings) {
    tried += path.rail == rail;
    healthy += path.rail == rail && path.is_healthy();
  }
  return tried == 0 ? "" : fmt::format("{} of {}", healthy, tried);
}

std::vector<TableRow> rows_of(const HostResult& result) {
  std::vector<TableRow> rows;
  for (const VerbsPortInfo& port : result.rdma.ports) {
    const std::string state = port.is_left_out             ? "left out"
                              : port.spare_because.empty() ? port.state
                                                           : "spare";
    rows.push_back({"", "", port.name, state, std::to_string(port.mtu),
                    port.addresses.empty() ? "" : port.addresses.front(), port.near_cpus,
                    count_reached(result, port.name)});
  }
  for (const char* transport : {"ofi", "tcp"})
    if (std::string reached = count_reached(result, transport); !reached.empty())
      rows.push_back({"", "", transport, "", "", "", "", std::move(reached)});
  if (rows.empty()) rows.emplace_back();
  rows.front()[0] = result.host;
  if (!result.rdma.ports.empty()) rows.front()[1] = tool::name_locked_memory(result.rdma.locked_memory);
  return rows;
}

// Leaves out the columns that have only their heading.
std::string lay_out(const std::vector<TableRow>& rows) {
  std::vector<std::string> lines(rows.size());
  for (std::size_t column = 0; column < TableRow().size(); ++column) {
    std::size_t width = 0;
    for (const TableRow& row : std::span(rows).subspan(1)) width = std::max(width, row[column].size());
    if (width == 0) continue;
    width = std::max(width, rows.front()[column].size()) + 2;
    for (std::size_t i = 0; i < rows.size(); ++i) lines[i] += fmt::format("{:{}}", rows[i][column], width);
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

}  // namespace

std::string list_hosts(const std::vector<std::string>& hosts) {
  constexpr std::size_t most_named = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(hosts.size(), most_named); ++i)
    text += (i == 0 ? "" : i + 1 == hosts.size() ? " and " : ", ") + hosts[i];
  return hosts.size() > most_named ? fmt::format("{} and {} more", text, hosts.size() - most_named) : text;
}

std::string write_report(const std::vector<HostResult>& results, const std::vector<Finding>& findings) {
  std::vector<TableRow> rows{
      {"host", "locked memory", "rail", "state", "MTU", "address", "near CPUs", "reaches"}};
  for (const HostResult& result : results)
    for (TableRow& row : rows_of(result)) rows.push_back(std::move(row));
  std::string text = lay_out(rows);
  int faults = 0;
  for (const Finding& finding : findings) {
    faults += finding.is_fault;
    text += fmt::format("\n{}: {}: {}\n  Try: {}.\n", finding.is_fault ? "fault" : "note",
                        list_hosts(finding.hosts), finding.text, finding.remedy);
  }
  return text + fmt::format("\nWeft {} on {}: {}.\n", WEFT_VERSION, count_words(std::ssize(results), "host"),
                            faults == 0 ? "no fault found" : count_words(faults, "fault"));
}

}  // namespace weft::doctor
