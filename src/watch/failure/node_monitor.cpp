#include "watch/failure/node_monitor.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <csignal>

#include "base/error.hpp"
#include "watch/report/messages.hpp"

namespace weft::watch {
namespace {

constexpr int pages_per_scan = 32;

int node_size(const Identity& identity) {
  return identity.placement.ranks_on(identity.placement.node_of(identity.self.rank));
}

}  // namespace

NodeMonitor::NodeMonitor(const Bootstrap& bootstrap)
    : is_supervised_(bootstrap.is_supervised()),
      index_(bootstrap.identity().placement.local_index(bootstrap.identity().self.rank)),
      pages_(StatusPages::make(bootstrap.status_file(), node_size(bootstrap.identity()))),
      next_(index_) {
  if (!own()) return;
  if (struct stat space{}; !is_supervised_ && ::stat("/proc/self/ns/pid", &space) == 0)
    own()->pid_namespace = space.st_ino;
  own()->open(bootstrap.identity());
  if (!is_supervised_ && bootstrap.identity().size > 1)
    crash_handler_.emplace(pages_, index_, bootstrap.status_file());
}

// Process ids can be compared only within one pid namespace.
bool NodeMonitor::is_dead(const StatusPage& page) const {
  return page.is_open() && page.pid_namespace != 0 && page.pid_namespace == own()->pid_namespace &&
         ::kill(page.pid, 0) != 0 && errno == ESRCH && !page.has_finalized;
}

std::optional<std::string> NodeMonitor::scan(os::Nanoseconds now) {
  // Reporting one scan late lets a launcher that is ending the whole job kill this rank first.
  if (std::exchange(has_seen_death_, false)) return find_dead();
  for (int left = std::min(pages_per_scan, pages_.count()); left > 0; --left) {
    StatusPage& page = pages_[next_ = (next_ + 1) % pages_.count()];
    page.note_seen(now);
    has_seen_death_ = has_seen_death_ || is_dead(page);
  }
  return std::nullopt;
}

std::optional<std::string> NodeMonitor::find_dead() const {
  for (int index = 0; index < pages_.count(); ++index) {
    if (!is_dead(pages_[index])) continue;
    return pages_[0].has_reporter ? "" : describe_death(pages_[index], "crashed or was killed", weft_tool());
  }
  return std::nullopt;
}

std::string NodeMonitor::describe_death(const StatusPage& page, std::string_view what,
                                        const std::string& weft_tool) {
  return fmt::format("rank {} on {} {}{}", page.self.rank, printable(page.host.get()), what,
                     page.describe_last_calls(weft_tool));
}

}  // namespace weft::watch
