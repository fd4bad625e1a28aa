// `weft doctor`: has mpiexec run `weft doctor --examine` once on each host, and judges what those print.
#include <unistd.h>

#include <CLI/App.hpp>
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/prefix.hpp"
#include "weft/doctor/results.hpp"
#include "weft/shell.hpp"
#include "weft/subcommand.hpp"
#include "weft/verbs_json.hpp"

namespace weft::doctor {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PathResult, to, rail, far_rail, wanted, passed, fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostResult, number, host, rdma, crossings, without_rdma_path, refusals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, is_fault, hosts, text, remedy)

namespace {

// Marks a host's result among whatever the libraries print.
constexpr std::string_view result_prefix = "weft-doctor-result ";

std::string dump(const nlohmann::json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Returns the hosts' output, or nothing if the job failed; mpiexec has then said why.
std::optional<std::string> examine_everywhere(const std::vector<std::string>& options) {
  const std::string bin = prefix_of_this_program() + "/bin/";
  std::string command = "exec " + tool::shell_quoted(bin + "mpiexec");
  for (const std::string& word : options) command += ' ' + tool::shell_quoted(word);
  command += " -ppn 1 " + tool::shell_quoted(bin + "weft") + " doctor --examine </dev/null";
  std::FILE* job = ::popen(command.c_str(), "r");
  if (!job) fail_system("cannot start mpiexec");
  std::string output;
  for (int c = 0; (c = std::getc(job)) != EOF;) output += static_cast<char>(c);
  return ::pclose(job) == 0 ? std::optional(output) : std::nullopt;
}

std::vector<HostResult> read_results(std::string_view output) {
  std::vector<HostResult> results;
  try {
    for (const std::string_view line : split(output, '\n'))
      if (line.starts_with(result_prefix))
        results.push_back(nlohmann::json::parse(line.substr(result_prefix.size())).get<HostResult>());
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorClass::other, "a host's answer makes no sense; do all run the same Weft? ({})", error.what());
  }
  std::sort(results.begin(), results.end(), [](auto& a, auto& b) { return a.number < b.number; });
  if (results.empty() || results.back().number + 1 != std::ssize(results))
    fail(ErrorClass::other,
         "not every host's answer arrived; leave out options that change mpiexec's output");
  return results;
}

int run_doctor(const std::vector<std::string>& options, bool prints_json) {
  if (!options.empty() && !options.front().starts_with('-'))
    fail(ErrorClass::arg, "name the hosts as for mpiexec: weft doctor -hosts {}", options.front());
  const std::optional<std::string> output = examine_everywhere(options);
  if (!output) return 1;
  const std::vector<HostResult> results = read_results(*output);
  const std::vector<Finding> findings = diagnose(results);
  if (prints_json)
    std::cout << dump({{"version", WEFT_VERSION}, {"hosts", results}, {"findings", findings}}, 2) << '\n';
  else
    std::cout << write_report(results, findings);
  return std::any_of(findings.begin(), findings.end(), [](auto& finding) { return finding.is_fault; }) ? 1
                                                                                                       : 0;
}

tool::Subcommand::Action define_doctor(CLI::App& command) {
  // Without -h, which would take -hosts for itself.
  command.set_help_flag("--help", "Print this help");
  command.allow_extras();
  command.footer("Other options go to mpiexec: -hosts A,B or -hostfile FILE names the hosts.");
  const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  const CLI::Option* is_examiner = command.add_flag("--examine")->group("");
  return [&command, json, is_examiner] {
    const Settings settings = Settings::read(environ);
    if (!*is_examiner) return run_doctor(command.remaining(), static_cast<bool>(*json));
    const std::string line = dump(examine(settings), -1);
    std::cout << result_prefix << line << '\n';
    return 0;
  };
}

const tool::Subcommand doctor_subcommand("doctor", "Check hosts and the paths between them before a job does",
                                         define_doctor);

}  // namespace
}  // namespace weft::doctor
