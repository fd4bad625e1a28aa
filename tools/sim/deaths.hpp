// Picks the ranks that a simulation kills and the moments, and stands in for the launcher that reports them.
#pragma once

#include <map>
#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "sim/plan.hpp"
#include "sim/timeline.hpp"

namespace weft::sim {

class Deaths : NonMovable {
 public:
  static constexpr int job_over = -1;

  Deaths(const Plan& plan, const Placement& placement, Random& rng);

  // Counts a message that the rank sends or receives. True if the rank is to die now.
  bool is_due(int rank);
  // The first victim, if it is yet to die.
  std::optional<int> next_victim() const;
  const std::vector<int>& dead() const { return dead_; }
  // Records a death, or `job_over`. Each node hears of it at a time of its own.
  void announce(int rank, os::Nanoseconds now);

  DeathLog& log_of(int node);
  os::Nanoseconds next_notice() const { return notices_.empty() ? INT64_MAX : notices_.begin()->first; }
  void deliver_notice(Timeline& timeline);

 private:
  struct Victim {
    int rank;
    Size messages_left;
    std::size_t after_deaths;  // its messages count once so many ranks have died
  };

  const Plan& plan_;
  const Placement& placement_;
  Random& rng_;
  std::vector<Victim> victims_;
  std::vector<int> dead_;
  bool is_job_over_ = false;
  std::multimap<os::Nanoseconds, std::pair<int, int>> notices_;  // each a node and a rank
  std::map<int, DeathLog*> logs_;
};

}  // namespace weft::sim
