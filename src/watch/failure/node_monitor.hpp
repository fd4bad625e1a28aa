// Owns this rank's status page, and reads those of the node's other ranks to notice when one has died.
#pragma once

#include "watch/failure/crash_handler.hpp"

namespace weft::watch {

class NodeMonitor : NonMovable {
 public:
  explicit NodeMonitor(const Bootstrap& bootstrap);

  // Null if the node has no shared memory for status pages.
  StatusPage* own() const { return pages_.count() > 0 ? &pages_[index_] : nullptr; }

  // Checks the next few ranks of the node. If the previous scan found a dead one, returns the report on it.
  // Under Weft's launcher, which reports deaths itself, it finds none.
  std::optional<std::string> scan(os::Nanoseconds now);
  // Checks all ranks of the node now. The report is empty if another rank is already printing one.
  std::optional<std::string> find_dead() const;
  // True if the rank with this local index has finalized and exited.
  bool has_left(int index) const;
  // "rank 2 on node7 WHAT", and its last calls.
  static std::string describe_death(const StatusPage& page, std::string_view what,
                                    const std::string& weft_tool);

  // For a session after MPI_Finalize. No launcher ends the job for a rank that dies then, so scan() must.
  void resume() {
    is_supervised_ = false;
    if (own()) own()->has_finalized = false;
  }

  bool claim_reporter() { return pages_.claim_reporter(); }
  StatusPage* first() const { return own() ? &pages_[0] : nullptr; }
  // True if a rank of the node has crashed and printed its own report.
  bool has_crash_report() const { return pages_.count() > 0 && pages_[0].has_crash_report; }

 private:
  bool is_dead(int index) const;

  bool is_supervised_;
  const int file_;  // the node's memfd, which this class does not own
  const int index_;
  const StatusPages pages_;
  std::optional<CrashHandler> crash_handler_;
  int next_;
  bool has_seen_death_ = false;
};

}  // namespace weft::watch
