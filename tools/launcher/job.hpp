// Turns the parsed command line into a job: where each rank runs, and how its host is reached.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "launcher/allocation.hpp"
#include "launcher/environment.hpp"
#include "launcher/options.hpp"
#include "launcher/plan.hpp"
#include "launcher/slot_requests.hpp"

namespace weft::launcher {

inline constexpr int most_ranks_per_node = 8192;

// The plan, and what only the front end needs to know.
struct Job {
  Plan plan;
  std::optional<int> local_node;        // the node whose agent the front end forks itself
  Scheduler starter = Scheduler::none;  // starts the relays; with none, ssh does
  std::string launch_with;              // as in Options
  bool needs_signal_step = false;       // the local node is in a Slurm allocation, but in no step of it
  OutputFormat output;
  double timeout = 0;  // seconds; 0 for none
  int lifeline = -1;   // the job ends when this descriptor's other end closes
  Settings settings;
  std::vector<std::string> notes;  // printed when the job starts
  std::optional<SlotPool> pool;    // for the jobs that this one spawns,
  std::optional<SlotLease> lease;  // unless it has its own slots from another job's pool
};

// `environment` is the launcher's own.
Job make_job(Options options, const Environment& environment);

}  // namespace weft::launcher
