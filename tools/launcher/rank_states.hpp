// Merges what the agents report of their ranks at a time-out or at SIGTERM, into one table for the user.
#pragma once

#include <optional>
#include <string>

#include "launcher/plan.hpp"
#include "launcher/poller.hpp"
#include "watch/report/table.hpp"

namespace weft::launcher {

class RankStates {
 public:
  explicit RankStates(const Plan& plan) : plan_(plan) {}

  // Takes the data of a message of Kind::rank_states.
  void add(std::string packed);
  // When to print although the job has not ended, since a batch system may kill mpiexec before it does.
  Nanoseconds due_at() const { return due_at_; }
  // The report; nothing if no rank was in MPI, or if it has been taken before.
  std::optional<std::string> take_report();

 private:
  const Plan& plan_;
  watch::ReportTable table_;
  Nanoseconds due_at_ = never;
  bool is_taken_ = false;
};

}  // namespace weft::launcher
