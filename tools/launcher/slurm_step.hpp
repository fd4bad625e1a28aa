// The job steps that mpiexec runs inside a Slurm allocation.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/pmi_wire.hpp"
#include "launcher/plan.hpp"
#include "launcher/poller.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// Starts srun, which runs `task` once on each of `hosts`, with all that the allocation has there. In a
// heterogeneous job, the hosts are those of one component.
pid_t spawn_srun(const std::vector<std::string>& hosts, const std::vector<std::string>& task,
                 std::array<int, 3> standard, bool outlives_nodes = false,
                 std::optional<int> component = std::nullopt);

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
