// Starts the relays with the scheduler's own command: srun, blaunch, qrsh or flux exec. ssh may be forbidden
// in an allocation, and would escape the scheduler's accounting and signals.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/error_tail.hpp"
#include "launcher/job.hpp"
#include "launcher/relay_connection.hpp"
#include "launcher/subtree.hpp"

namespace weft::launcher {

// The path of that command, if the scheduler has one and it is installed.
std::optional<std::string> find_starter(Scheduler scheduler, const Environment& environment);

class SchedulerLaunch : NonMovable {
 public:
  explicit SchedulerLaunch(const Job& job);
  // Waits for the commands, which end when their relays have.
  ~SchedulerLaunch();

  bool is_starting() const { return listener_.has_value(); }
  void watch(Poller& poller);
  // Call after each poll. Hands the relays to `subtree` once all have connected, or says why they will not.
  std::optional<std::string> check(Subtree& subtree);
  // Stops waiting for relays.
  void cancel();

 private:
  struct Starter {
    pid_t pid;  // 0 once it has been reaped
    std::vector<std::string> hosts;
  };

  void start_with_srun(const std::vector<std::string>& hosts, std::array<int, 3> standard);
  void start_with_flux(const std::vector<std::string>& hosts, std::array<int, 3> standard);
  void start_on_each(const std::vector<std::string>& hosts, std::array<int, 3> standard);
  void start(std::vector<std::string> words, std::vector<std::string> hosts, std::array<int, 3> standard);
  std::optional<std::string> find_failure();
  std::string describe_failure(const std::vector<std::string>& hosts, std::string_view cause);

  const Job& job_;
  const Environment environment_ = Environment::of_this_process();
  std::optional<RelayListener> listener_;
  std::vector<Starter> starters_;
  ErrorTail errors_;
  Nanoseconds deadline_;
};

}  // namespace weft::launcher
