#include "launcher/network_check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "launcher/text_files.hpp"
#include "os/files.hpp"
#include "os/interfaces.hpp"

namespace weft::launcher {
namespace {

bool has_any_interface(std::string_view names) {
  const auto items = split(names, ',');
  try {
    return !os::list_interfaces(std::vector<std::string>(items.begin(), items.end())).empty();
  } catch (const Error&) {
    return false;
  }
}

// Those of `devices`, such as "mlx5_0:1,mlx5_1", that are among `adapters`.
std::string present_devices(std::string_view devices, const std::vector<std::string>& adapters) {
  std::vector<std::string> present;
  for (const std::string_view device : split(devices, ','))
    if (std::count(adapters.begin(), adapters.end(), device.substr(0, device.find(':'))) > 0)
      present.emplace_back(device);
  return joined(present, ",");
}

}  // namespace

std::vector<std::string> drop_unusable_translations(const Plan& plan, Environment& environment) {
  const std::string_view transports = environment.get("WEFT_TRANSPORTS");
  const bool uses_memory = transports.empty() || transports.starts_with("shm");
  const bool needs_network = plan.placement.node_count() > 1 || !plan.first_slots.empty() ||
                             (!uses_memory && plan.placement.rank_count() > 1);
  // Any job may come to need a network, when it spawns or opens a port.
  std::vector<std::string> notes = drop_absent_devices(plan.translations, plan.tcp_excluded_by, environment);
  if (!needs_network) notes.clear();
  return notes;
}

std::vector<std::string> drop_absent_devices(const std::vector<std::string>& translations,
                                             const std::string& tcp_excluded_by, Environment& environment) {
  if (translations.empty()) return {};
  const std::vector<std::string> adapters = os::list_folder("/sys/class/infiniband");
  std::vector<std::string> notes;
  for (const std::string& translation : translations) {
    const std::string_view name = name_in(translation), origin = text_after(translation, '=');
    const std::string value(environment.get(name));
    std::string usable = value;
    if (name == "WEFT_IFACES" && !has_any_interface(value)) usable.clear();
    if (name == "WEFT_DEVICES") usable = present_devices(value, adapters);
    if (name == "WEFT_VERBS_GID_INDEX" && adapters.empty()) usable.clear();
    if (usable == value) continue;
    environment.unset(name);
    if (!usable.empty()) environment.set(name, usable);
    notes.push_back(
        fmt::format("{} names a network device that a host does not have; that is ignored there", origin));
  }
  if (!tcp_excluded_by.empty() && adapters.empty() && os::list_folder("/sys/class/cxi").empty())
    notes.push_back(
        fmt::format("{} would leave the job without a transport, as a host has no RDMA adapter; "
                    "messages go over TCP there",
                    tcp_excluded_by));
  return notes;
}

void record_origins(const std::vector<std::string>& translations, Environment& environment) {
  for (const std::string& translation : translations) {
    const std::string name(name_in(translation)), value(environment.get(name));
    if (!value.empty())
      environment.set(job_variable::origin_of + name,
                      fmt::format("{} {}", value, text_after(translation, '=')));
  }
}

// A setting whose value has changed since then is the user's own.
std::vector<std::string> recorded_origins(const Environment& environment) {
  constexpr std::string_view prefix = job_variable::origin_of;
  std::vector<std::string> translations;
  for (const std::string& entry : environment.entries()) {
    if (!entry.starts_with(prefix)) continue;
    const std::string_view name = name_in(entry).substr(prefix.size()), record = text_after(entry, '=');
    const std::string value = fmt::format("{} ", environment.get(name));
    if (record.starts_with(value))
      translations.push_back(fmt::format("{}={}", name, record.substr(value.size())));
  }
  return translations;
}

std::string with_origins(const Plan& plan, std::string message) {
  const std::string original = message;
  for (const std::string& translation : plan.translations)
    if (original.find(name_in(translation)) != std::string::npos)
      message = fmt::format("{}\n  {} comes from {}", trim(message), name_in(translation),
                            text_after(translation, '='));
  return message;
}

}  // namespace weft::launcher
