#include "watch/failure/node_monitor.hpp"

#include <sys/prctl.h>

#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "node/rank_process.hpp"
#include "watch/report/messages.hpp"

namespace weft::watch {

constexpr int pages_per_scan = 32;

NodeMonitor::NodeMonitor(const Bootstrap& bootstrap)
    : is_supervised_(bootstrap.is_supervised()),
      file_(bootstrap.status_file()),
      index_(bootstrap.identity().local_index()),
      pages_(StatusPages::make(bootstrap.status_file(), bootstrap.identity().node_size())),
      next_(index_) {
  const bool has_agent = is_supervised_ && !environment_text(job_variable::agent).empty();
  // Under Yama this admits the agent's descendants only: the other ranks, and the tool that reads stacks. The
  // agent owns the node's memfd; the parent may be a wrapper script.
  if (const pid_t agent = has_agent ? ::fcntl(file_, F_GETOWN) : 0; agent > 0) ::prctl(PR_SET_PTRACER, agent);
  if (!own()) return;
  register_rank_process(file_, index_);
  own()->open(bootstrap.identity());
  crash_handler_.emplace(pages_, index_, bootstrap.status_file(), has_agent);
}

bool NodeMonitor::has_left(int index) const {
  return own() && pages_[index].has_finalized && find_rank_process(file_, index).has_exited;
}

bool NodeMonitor::is_dead(int index) const {
  return !is_supervised_ && pages_[index].is_open() && find_rank_process(file_, index).has_exited &&
         !pages_[index].has_finalized;
}

std::optional<std::string> NodeMonitor::scan(os::Nanoseconds now) {
  // Reporting one scan late lets a launcher that is ending the whole job kill this rank first.
  if (std::exchange(has_seen_death_, false)) return find_dead();
  for (int left = std::min(pages_per_scan, pages_.count()); left > 0; --left) {
    StatusPage& page = pages_[next_ = (next_ + 1) % pages_.count()];
    page.note_seen(now);
    has_seen_death_ = has_seen_death_ || is_dead(next_);
  }
  return std::nullopt;
}

std::optional<std::string> NodeMonitor::find_dead() const {
  for (int index = 0; index < pages_.count(); ++index) {
    if (!is_dead(index)) continue;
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
