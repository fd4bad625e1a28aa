// The job steps that mpiexec runs inside a Slurm allocation.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "bootstrap/pmi_wire.hpp"
#include "launcher/error_tail.hpp"
#include "launcher/job.hpp"
#include "launcher/relay_connection.hpp"
#include "launcher/subtree.hpp"

namespace weft::launcher {

// One srun that starts a relay on each host. ssh may be forbidden there, and would escape Slurm's accounting.
class SlurmStep : NonMovable {
 public:
  explicit SlurmStep(const Job& job);
  // Waits for srun, which ends when the relays have.
  ~SlurmStep();

  bool is_starting() const { return listener_.has_value(); }
  void watch(Poller& poller);
  // Call after each poll. Hands the relays to `subtree` once all have connected, or says why they will not.
  std::optional<std::string> check(Subtree& subtree);
  // Stops waiting for relays.
  void cancel();

 private:
  const Job& job_;
  std::optional<RelayListener> listener_;
  pid_t srun_ = 0;
  ErrorTail errors_;
  Nanoseconds deadline_;
};

// Slurm sends the signals of `sbatch --signal` and `scancel --signal` to job steps only, and ranks that
// mpiexec forks itself are in none. This step has one task, which reports each signal that it gets. It starts
// after a delay, so that short jobs neither wait for srun nor load Slurm's controller.
class SignalStep : NonMovable {
 public:
  explicit SignalStep(const Plan& plan) : plan_(plan) {}
  ~SignalStep();

  void watch(Poller& poller, std::function<void(int)> on_signal);

 private:
  void start();

  const Plan& plan_;
  Nanoseconds start_at_ = now() + 2 * os::second;
  pid_t srun_ = 0;
  os::Descriptor input_, output_;  // the task's; it exits when its input closes
  pmi::LineReader reports_;
};

// The task of a SignalStep.
int report_signals();

}  // namespace weft::launcher
