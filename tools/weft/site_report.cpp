#include "weft/site_report.hpp"

#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/prefix.hpp"
#include "node/topology.hpp"
#include "os/exit.hpp"
#include "os/files.hpp"
#include "weft/shell.hpp"

namespace weft::tool {
namespace {

using SiteJson = nlohmann::ordered_json;
using Words = std::vector<std::string>;

// Marks a host's line among whatever the libraries print.
constexpr std::string_view host_line_prefix = "weft-site-host ";

// In ASCII, so that no byte from a machine can act on the terminal of whoever reads the file.
std::string as_ascii(const SiteJson& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, SiteJson::error_handler_t::replace);
}

// Null if the text is not JSON.
SiteJson parse_or_null(std::string_view text) {
  SiteJson value = SiteJson::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? SiteJson() : value;
}

std::string own_tool(const char* name) { return prefix_of_this_program() + "/bin/" + name; }

struct ToolOutput {
  int status;
  std::string text;
};

// Error messages go to the terminal and not into the report, since they may quote commands such as WEFT_SSH.
ToolOutput output_of(std::initializer_list<Words> parts) {
  std::string command = "exec";
  for (const Words& part : parts)
    for (const std::string& word : part) command += ' ' + shell_quoted(word);
  std::FILE* tool = ::popen((command + " </dev/null").c_str(), "r");
  if (!tool) fail_system("cannot start a part of the site report");
  std::string text;
  for (int c = 0; (c = std::getc(tool)) != EOF;) text += static_cast<char>(c);
  return {os::exit_status_of(::pclose(tool)), text};
}

std::string processor_model() {
  const std::string processors = os::read_file("/proc/cpuinfo").value_or("");
  for (const std::string_view line : split(processors, '\n'))
    if (line.starts_with("model name") || line.starts_with("CPU part"))
      return std::string(trim(line.substr(line.find(':') + 1)));
  return {};
}

// Leaves out the installation's path and the settings that are not set. A setting that takes any text may
// hold a command or a path, so only its name is kept.
SiteJson without_private_parts(SiteJson info) {
  if (!info.is_object()) return info;
  SiteJson settings = SiteJson::object();
  for (const SiteJson& setting : info["settings"])
    if (setting.at("is_set") == true)
      settings[setting.at("name").get<std::string>()] =
          setting.at("takes") == "text" ? SiteJson() : setting.at("value");
  info["settings"] = settings;
  info.erase("prefix");
  return info;
}

struct SiteOptions {
  std::string file = "weft-site.json";
  int ranks_per_host = 0;
  Words for_mpiexec{"--timeout", "1800"};  // so that one job that hangs does not cost the whole report
  Words for_benchmarks{"--buffer", "32M"};
};

SiteOptions read_site_options(const Words& words) {
  const Words benchmark_flags{"--min", "--max", "--steps", "--sizes", "--time", "--buffer"};
  const Words per_host_flags{"--ppn", "-N", "-npernode", "--npernode", "-perhost", "-grr"};
  if (!words.empty() && !words.front().starts_with('-'))
    fail(ErrorClass::arg, "--site picks its own benchmarks, and takes hosts as mpiexec does: -hosts A,B");
  SiteOptions options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t equals = words[i].find('=');
    std::string flag = words[i].substr(0, equals);
    if (std::ranges::count(per_host_flags, flag) > 0) flag = "-ppn";
    if (flag != "--json" && flag != "-ppn" && std::ranges::count(benchmark_flags, flag) == 0) {
      options.for_mpiexec.push_back(words[i]);
      continue;
    }
    if (equals == std::string::npos && ++i == words.size()) fail(ErrorClass::arg, "{} needs a value", flag);
    const std::string value = equals == std::string::npos ? words[i] : words[i].substr(equals + 1);
    if (flag == "--json") {
      options.file = value;
    } else if (flag == "-ppn") {
      const Size ranks = parse_integer(value).value_or(0);
      if (ranks < 1 || ranks > INT_MAX)
        fail(ErrorClass::arg, "-ppn takes a number of ranks, not '{}'", value);
      options.ranks_per_host = static_cast<int>(ranks);
    } else {
      options.for_benchmarks.insert(options.for_benchmarks.end(), {flag, value});
    }
  }
  return options;
}

class SiteReport {
 public:
  explicit SiteReport(SiteOptions options) : options_(std::move(options)) {}

  int run() {
    save();
    describe_hosts();
    const Size hosts = std::ssize(report_["hosts"]);
    if (hosts > 0) {
      examine();
      const int each = options_.ranks_per_host > 0 ? options_.ranks_per_host : fewest_cores();
      const Words pairs{"p2p", "rma"};
      const Words collectives{"message_rate", "barrier", "bcast", "allreduce", "allgather", "alltoall"};
      measure("pair_in_a_host", 2, 2, pairs);
      if (each > 1) measure("full_host", each, each, collectives);
      if (hosts > 1) measure("pair_of_hosts", 2, 1, pairs);
      if (hosts > 1) measure("all_hosts", hosts * each, each, collectives);
    }
    report_["is_complete"] = report_["failed"].empty();
    save();
    if (options_.file == "-")
      std::cout << as_ascii(report_, 1) << '\n';
    else
      say(fmt::format("wrote {}. It names the hosts and their addresses; read it before you send it",
                      options_.file));
    return report_["failed"].empty() ? 0 : 1;
  }

 private:
  // After each part, so that a report which is cut short keeps what it has.
  void save() const {
    if (options_.file == "-") return;
    std::ofstream file(options_.file);
    if (!(file << as_ascii(report_, 1) << '\n' << std::flush)) fail_system("cannot write {}", options_.file);
  }

  void note_failure(const std::string& part, int status) {
    say(fmt::format("the part '{}' of the site report has failed with status {}", part, status));
    report_["failed"][part] = status;
  }

  void describe_hosts() {
    const ToolOutput output = output_of({{own_tool("mpiexec")},
                                         options_.for_mpiexec,
                                         {"-ppn", "1", "--bind-to", "none"},
                                         {own_tool("weft"), "bench", "--describe-host"}});
    std::map<int, SiteJson> hosts;
    for (const std::string_view line : split(output.text, '\n'))
      if (line.starts_with(host_line_prefix))
        if (const SiteJson host = parse_or_null(line.substr(host_line_prefix.size())); host.is_object())
          hosts[host.value("number", 0)] = host;
    if (output.status != 0 || hosts.empty()) return note_failure("hosts", output.status);
    for (const auto& entry : hosts) report_["hosts"].push_back(entry.second);
    save();
  }

  int fewest_cores() const {
    int fewest = INT_MAX;
    for (const SiteJson& host : report_.at("hosts")) fewest = std::min(fewest, host.value("usable_cores", 1));
    return fewest;
  }

  // A fault that the doctor finds is a result, and no failure of the report.
  void examine() {
    const ToolOutput output = output_of({{own_tool("weft"), "doctor", "--json"}, options_.for_mpiexec});
    report_["doctor"] = parse_or_null(output.text);
    if (report_["doctor"].is_null()) note_failure("doctor", output.status);
    save();
  }

  void measure(const std::string& name, Size ranks, int per_host, const Words& benchmarks) {
    say(fmt::format("measuring {} on {} ranks", name, ranks));
    const ToolOutput output = output_of({{own_tool("mpiexec")},
                                         options_.for_mpiexec,
                                         {"-n", std::to_string(ranks), "-ppn", std::to_string(per_host)},
                                         {own_tool("weft"), "bench", "--json", "-"},
                                         options_.for_benchmarks,
                                         benchmarks});
    const std::string& text = output.text;
    const SiteJson curves = parse_or_null(text.substr(std::min(text.find("{\"library\""), text.size())));
    if (output.status != 0 || curves.is_null()) note_failure(name, output.status);
    if (!curves.is_null()) report_["curves"][name] = curves;
    save();
  }

  const SiteOptions options_;
  SiteJson report_{{"version", WEFT_VERSION},    {"is_complete", false}, {"failed", SiteJson::object()},
                   {"hosts", SiteJson::array()}, {"doctor", nullptr},    {"curves", SiteJson::object()}};
};

}  // namespace

int write_site_report(const std::vector<std::string>& words) {
  return SiteReport(read_site_options(words)).run();
}

int describe_host_for_site_report() {
  using Level = NodeTopology::Level;
  const os::CpuSet cpus = os::CpuSet::allowed();
  SiteJson topology;
  for (const auto& [name, level] : {std::pair{"sockets", Level::socket},
                                    {"numa_nodes", Level::numa},
                                    {"l3_domains", Level::l3},
                                    {"cores", Level::core}})
    for (const os::CpuSet& domain : NodeTopology().divide(level, cpus))
      topology[name].push_back(domain.list());
  utsname system{};
  ::uname(&system);
  const SiteJson host{
      {"number", environment_number("PMI_RANK")},
      {"host", host_name()},
      {"kernel", fmt::format("{} {}", system.release, system.machine)},
      {"processor", processor_model()},
      {"memory_bytes", Size{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE)},
      {"usable_cores", std::clamp<Size>(std::ssize(topology["cores"]), 1, os::usable_cores(cpus))},
      {"topology", topology},
      {"info", without_private_parts(parse_or_null(output_of({{own_tool("weft"), "info", "--json"}}).text))}};
  std::cout << host_line_prefix << as_ascii(host, -1) << '\n';
  return 0;
}

}  // namespace weft::tool
