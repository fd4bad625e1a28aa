#include "launcher/background.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

// Work is at least a tenth of a core, or this many bytes written in a second.
constexpr Size least_bytes_per_second = 64 * KiB;

// The count includes the children that the process has reaped.
Size bytes_written_by(pid_t pid) {
  const std::string counters = os::read_file(fmt::format("/proc/{}/io", pid)).value_or("");
  for (const std::string_view line : split(counters, '\n'))
    if (line.starts_with("wchar:")) return parse_integer(trim(line.substr(6))).value_or(0);
  return 0;
}

}  // namespace

BackgroundProcesses::BackgroundProcesses(Nanoseconds period) : period_(period) { have_worked(); }

bool BackgroundProcesses::have_worked() {
  end_of_period_ = now() + period_;
  const Nanoseconds cpu_time_before = std::exchange(cpu_time_, 0);
  const Size bytes_before = std::exchange(bytes_written_, 0);
  bool waits_for_storage = false;
  for (const ProcessInfo& process : list_descendants()) {
    cpu_time_ += process.cpu_time;
    bytes_written_ += bytes_written_by(process.pid);
    waits_for_storage = waits_for_storage || process.state == 'D';
  }
  // A total falls when a process that has worked exits.
  return waits_for_storage || std::abs(cpu_time_ - cpu_time_before) > period_ / 10 ||
         std::abs(bytes_written_ - bytes_before) > least_bytes_per_second * (period_ / os::second + 1);
}

bool BackgroundProcesses::are_daemons() {
  return std::ranges::all_of(list_descendants(), [](const ProcessInfo& process) {
    return process.state == 'S' && process.session != ::getsid(0) &&
           os::read_file(fmt::format("/proc/{}/wchan", process.pid)) != "do_wait";
  });
}

std::string BackgroundProcesses::names() {
  const std::vector<ProcessInfo> processes = list_descendants();
  if (processes.empty()) return "processes";
  return fmt::format("{} (pid {}){}", processes[0].name, processes[0].pid,
                     processes.size() > 1 ? fmt::format(" and {} more", processes.size() - 1) : "");
}

}  // namespace weft::launcher
