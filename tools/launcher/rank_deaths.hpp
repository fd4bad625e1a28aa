// An agent's handling of its ranks' deaths in a job that tolerates faults.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "launcher/pmi_server.hpp"
#include "launcher/ranks.hpp"

namespace weft::launcher {

class RankDeaths {
 public:
  RankDeaths(const Plan& plan, int node, PmiServer& server, const Ranks& ranks, Link& uplink)
      : plan_(plan), node_(node), server_(server), ranks_(ranks), uplink_(uplink) {}

  bool has_died(int local_rank) const { return deaths_.contains(local_rank); }
  // Tells the other ranks at once, and the user a little later. `wait_status` is that of the rank's process,
  // which may be a wrapper script; a second call can add it.
  void add(int local_rank, std::optional<int> wait_status);
  // Takes a message of Kind::kill.
  void kill(const Message& message);

  void watch(Poller& poller);
  void report_all();

 private:
  struct Death {
    Nanoseconds report_at;
    std::optional<int> wait_status;
  };

  void report_next();

  const Plan& plan_;
  const int node_;
  PmiServer& server_;
  const Ranks& ranks_;
  Link& uplink_;
  std::map<int, Death> deaths_;  // by local rank
  std::deque<int> unreported_;   // the oldest first
  std::set<int> aborted_;
  int described_ = 0;
};

}  // namespace weft::launcher
