// The front end's record of the deaths in a job that tolerates faults.
//
// An agent sees a rank's process end, and the front end sees a node's link close or fall silent. Nothing else
// counts as a death, so a slow or stopped rank never does. The front end tells all agents, and each adds the
// rank to its node's DeathLog.
#pragma once

#include <set>

#include "launcher/console.hpp"
#include "launcher/outcome.hpp"

namespace weft::launcher {

class DeadRanks {
 public:
  // `send` takes messages for the agents.
  DeadRanks(const Plan& plan, Console& console, Outcome& outcome, Receiver send)
      : plan_(plan), console_(console), outcome_(outcome), send_(std::move(send)) {}

  // Takes messages of the kinds started, died, death, node_lost, abort_ranks and job_over.
  void handle_message(const Message& message);
  // Call at the end. A job that no rank has outlived has failed.
  void finish();

 private:
  void add(std::vector<int> ranks);
  void on_node_lost(const Message& message);
  void on_abort(const Message& message);

  const Plan& plan_;
  Console& console_;
  Outcome& outcome_;
  const Receiver send_;
  std::set<int> dead_, aborted_;
  bool has_started_ = false;
  int finished_programs_ = 0;
  int status_ = 0;  // of the latest abort, or else of the first death
};

}  // namespace weft::launcher
