// `weft info`: the version, what the build left out, the adapters and what a job would use, the node's
// topology and policy, and every setting with its value here.
#include <unistd.h>

#include <CLI/App.hpp>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "launcher/prefix.hpp"
#include "node/policy.hpp"
#include "node/topology.hpp"
#include "weft/host_info.hpp"
#include "weft/setting_info.hpp"
#include "weft/subcommand.hpp"
#include "weft/verbs_json.hpp"

namespace weft::tool {
namespace {

struct LeftOut {
  const char* without;  // what the build lacked
  const char* part;
};

std::vector<LeftOut> left_out_parts() {
  return {
#include "left_out.inc"
  };
}

const char* value_set_for(const SettingInfo& setting) {
  return std::getenv(std::string(setting.name).c_str());
}

void print_indented(std::string_view paragraph) {
  constexpr std::size_t width = 96;
  std::string line = "   ";
  for (const std::string_view word : split(paragraph, ' ')) {
    if (line.size() + word.size() >= width) std::cout << std::exchange(line, "   ") << '\n';
    line += fmt::format(" {}", word);
  }
  std::cout << line << '\n';
}

// Returns nothing if a setting is bad; the subcommand reports that at its end.
std::optional<HostInfo> try_host_info() {
  try {
    return HostInfo::of_this_host(Settings::read(environ));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void print_port(const VerbsPortInfo& port) {
  std::cout << fmt::format("\n{}: {}, {}, {} Gbit/s, MTU {} (at most {})\n", port.name, port.kind, port.state,
                           port.gigabits, port.mtu, port.max_mtu)
            << fmt::format("    GUID {}, vendor {:#x}, part {}, firmware {}\n", port.guid, port.vendor,
                           port.part, port.firmware);
  for (const std::string& address : port.addresses) std::cout << "    " << address << '\n';
  if (!port.near_cpus.empty()) std::cout << "    near CPUs " << port.near_cpus << '\n';
  if (!port.spare_because.empty()) std::cout << "    spare: " << port.spare_because << '\n';
  if (!port.unused_because.empty()) std::cout << "    not used: " << port.unused_because << '\n';
}

void print_host_info(const HostInfo& host) {
  const auto or_nothing = [](const std::string& name) { return name.empty() ? "nothing" : name; };
  std::cout << fmt::format(
      "\nA job uses {} inside a node and {} between nodes: the first of these that reaches the peer.\n",
      or_nothing(host.inside_node), or_nothing(host.between_nodes));
  for (const TransportInfo& transport : host.transports) {
    std::string text = transport.name == "shm" ? "ranks on this node" : "";
    for (const std::string& rail : transport.rails) text += (text.empty() ? "" : ", ") + rail;
    if (!transport.unused_because.empty()) text = "not used: " + transport.unused_because;
    std::cout << fmt::format("    {:7}{}\n", transport.name, text);
  }
  for (const VerbsPortInfo& port : host.rdma.ports) print_port(port);
  if (!host.rdma.ports.empty())
    std::cout << "\nLocked memory: " << name_locked_memory(host.rdma.locked_memory) << '\n';
  if (host.rdma.control_network.empty()) return;
  const std::string& why_off = host.rdma.cache_off_because;
  std::cout << fmt::format("Registration cache: {}{}\nRDMA connections are set up over {}.\n",
                           why_off.empty() ? "on" : "off, because ", why_off, host.rdma.control_network);
}

// For a job with a core for each rank. Nothing if a setting is bad.
std::optional<NodePolicy> try_node_policy() {
  try {
    return NodePolicy::choose(Settings::read(environ), 1);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string tunable_text(Size value) {
  if (value == NodePolicy::never) return "never";
  if (value == 0 || value % KiB != 0) return std::to_string(value);
  return value % MiB == 0 ? fmt::format("{}M", value / MiB) : fmt::format("{}K", value / KiB);
}

Size count_domains(NodeTopology::Level level) {
  return std::ssize(NodeTopology().divide(level, os::CpuSet::allowed()));
}

void print_topology() {
  using Level = NodeTopology::Level;
  std::cout << fmt::format(
      "\nCPUs {} can be used here. Sockets: {}, NUMA nodes: {}, L3 domains: {}, cores: {}.\n",
      os::CpuSet::allowed().list(), count_domains(Level::socket), count_domains(Level::numa),
      count_domains(Level::l3), count_domains(Level::core));
}

void print_node_policy(const NodePolicy& policy) {
  std::cout << fmt::format("\nInside a node, Weft uses the {} preset, with these values:\n", policy.preset);
  for (const NodePolicy::Field& field : NodePolicy::fields())
    std::cout << fmt::format("    {:28}{}{}\n", field.name, tunable_text(field.value_in(policy)),
                             field.member ? "" : " (fixed)");
}

void print_info_as_text() {
  std::cout << fmt::format("Weft {}, MPI 5.0, in {}\n", WEFT_VERSION, prefix_of_this_program());
  for (const LeftOut& row : left_out_parts())
    std::cout << fmt::format("Left out, without {}: {}\n", row.without, row.part);
  if (const auto host = try_host_info()) print_host_info(*host);
  print_topology();
  if (const auto policy = try_node_policy()) print_node_policy(*policy);
  for (const SettingInfo& setting : describe_settings()) {
    if (const char* value = value_set_for(setting))
      std::cout << fmt::format("\n{}={}  (set; the default is '{}')\n", setting.name, value,
                               setting.fallback);
    else
      std::cout << fmt::format("\n{}={}\n", setting.name, setting.fallback);
    print_indented(fmt::format("{} Takes {}.", setting.help, setting.expected));
  }
}

void print_info_as_json() {
  using Json = nlohmann::ordered_json;
  Json settings = Json::array();
  for (const SettingInfo& setting : describe_settings()) {
    const char* value = value_set_for(setting);
    settings.push_back({{"name", setting.name},
                        {"value", value ? value : setting.fallback},
                        {"is_set", value != nullptr},
                        {"default", setting.fallback},
                        {"takes", setting.expected},
                        {"help", setting.help}});
  }
  Json info = {{"version", WEFT_VERSION},
               {"mpi_version", "5.0"},
               {"prefix", prefix_of_this_program()},
               {"left_out", Json::object()},
               {"settings", settings}};
  for (const LeftOut& row : left_out_parts()) info["left_out"][row.without] = row.part;
  if (const auto host = try_host_info()) {
    info["inside_node"] = host->inside_node;
    info["between_nodes"] = host->between_nodes;
    for (const TransportInfo& transport : host->transports)
      info["transports"].push_back({{"name", transport.name},
                                    {"rails", transport.rails},
                                    {"unused_because", transport.unused_because}});
    info["rdma"] = nlohmann::json(host->rdma);
  }
  if (const auto policy = try_node_policy()) {
    Json& shown = info["node_policy"] = {{"preset", policy->preset}};
    for (const NodePolicy::Field& field : NodePolicy::fields()) {
      const Size value = field.value_in(*policy);
      shown[std::string(field.name)] = value == NodePolicy::never ? Json("never") : Json(value);
    }
  }
  std::cout << info.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

std::string markdown_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' || c == '<' || c == '*' ? std::string{'\\', c} : std::string{c};
  return cell;
}

void print_presets_as_markdown() {
  std::cout << "\n## Sizes and thresholds inside a node\n\n"
               "`WEFT_NODE_POLICY` picks a column of this table, and `WEFT_NODE_TUNING` overrides its rows. "
               "Sizes are in bytes. The values are those for a core for each rank; "
               "`WEFT_NODE_TUNING=ranks_per_core=4 weft info` shows those for an oversubscribed node. "
               "All ranks of a job need the same `coll_*` values.\n\n"
               "| name | zen4 | zen5 | xeon | generic | takes | meaning |\n|---|---|---|---|---|---|---|\n";
  std::vector<NodePolicy> presets;
  Settings settings = Settings::defaults();
  for (const char* name : {"zen4", "zen5", "xeon", "generic"}) {
    settings.node_policy = name;
    presets.push_back(NodePolicy::choose(settings, 1));
  }
  for (const NodePolicy::Field& field : NodePolicy::fields()) {
    std::cout << fmt::format("| `{}` ", field.name);
    for (const auto& preset : presets)
      std::cout << fmt::format("| {} ", tunable_text(field.value_in(preset)));
    std::cout << fmt::format("| {} | {} |\n", field.range_in_words(), markdown_cell(field.help));
  }
}

// This prints docs/settings.md, so it shows nothing of this machine.
void print_info_as_markdown() {
  std::cout << "# Settings\n\nSettings are environment variables, and `weft info` shows their values. "
               "`weft info --markdown` prints this page.\n\n"
               "| name | default | takes | meaning |\n|---|---|---|---|\n";
  for (const SettingInfo& setting : describe_settings())
    std::cout << fmt::format("| `{}` | {} | {} | {} |\n", setting.name,
                             setting.fallback.empty() ? "" : fmt::format("`{}`", setting.fallback),
                             markdown_cell(setting.expected), markdown_cell(setting.help));
  print_presets_as_markdown();
}

Subcommand::Action define_info(CLI::App& command) {
  CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  const CLI::Option* markdown =
      command.add_flag("--markdown")->description("Print the settings as a Markdown page")->excludes(json);
  return [json, markdown] {
    if (*json)
      print_info_as_json();
    else if (*markdown)
      print_info_as_markdown();
    else
      print_info_as_text();
    std::cout.flush();
    for (const std::string& warning : misspelt_settings(environ)) say(warning);
    NodePolicy::choose(Settings::read(environ), 1);  // throws if a value is bad
    return 0;
  };
}

const Subcommand info_subcommand("info", "Show the version, the adapters and the settings", define_info);

}  // namespace
}  // namespace weft::tool
