// One run of a program on a simulated cluster. It stands in for the launcher: it starts the ranks, and ends
// the job with one message when one of them fails.
#pragma once

#include <csignal>
#include <cstdio>
#include <optional>

#include "sim/checker.hpp"
#include "sim/deaths.hpp"
#include "sim/network/fabric.hpp"
#include "sim/node_model.hpp"
#include "sim/plan.hpp"
#include "sim/program.hpp"
#include "sim/timeline.hpp"

namespace weft::sim {

class Simulation final : Host, NonMovable {
 public:
  // `ended_by_kill` is set if the job fails only because the plan had a rank killed.
  Simulation(const Plan& plan, const Program& program, bool& ended_by_kill);

  // The simulation that the calling thread runs a rank of, or null.
  static Simulation* current();

  // Ends this process with the job's exit status.
  [[noreturn]] void run();

  const Program& program() const { return program_; }
  Timeline& timeline() { return timeline_; }
  // Null if the plan has no shape for the nodes.
  NodeModel* node_model() { return node_model_ ? &*node_model_ : nullptr; }
  Rank& rank() { return *timeline_.running(); }
  [[noreturn]] void exit_rank(int status);
  [[noreturn]] void kill_rank(std::string_view how = "was killed by the simulation");
  [[noreturn]] void end_job(int status, std::string_view message);
  // For a job that tolerates faults. `ranks` include the running one.
  Deaths& deaths() { return deaths_; }
  [[noreturn]] void abort_ranks(const std::vector<int>& ranks, int status, std::string_view message);

 private:
  static void run_rank();
  static std::unique_ptr<Process> start_process();
  static void on_crash(int signal, siginfo_t* details, void*);

  std::string describe(const Rank& rank) const;
  void run_ranks();
  void note_death(const Rank& rank);
  [[noreturn]] void announce_kill();
  [[noreturn]] void end_for_signal();
  void check_all_initialized();
  void audit();
  void check(FunctionRef<void()> checker);
  void trace(const char* event, const Packet& packet);

  os::Nanoseconds now() override;
  void spend(os::Nanoseconds time) override { rank().clock += time; }
  void wake(int rank, os::Nanoseconds time) override { timeline_.wake(rank, time); }
  bool stays_in_place(Bytes memory) const override { return !timeline_.globals().overlap(memory); }
  void on_sent(Packet& message) override;
  void on_delivered(Packet& packet) override;
  void on_dropped(Packet& message) override;

  Random rng_;
  const Plan plan_;
  const Program& program_;
  bool& ended_by_kill_;
  const Settings settings_;
  const Placement placement_;
  std::vector<Rank> ranks_;
  Fabric fabric_;
  Timeline timeline_;
  std::optional<NodeModel> node_model_;
  Checker checker_;
  Deaths deaths_;
  int abort_status_ = 1;
  std::FILE* trace_ = nullptr;
  os::Nanoseconds now_ = 0;  // when the latest turn of a rank began
  bool has_initialized_rank_ = false;
  const Rank* exited_uninitialized_ = nullptr;  // a rank that exited without MPI_Init
  const Rank* failed_late_ = nullptr;
  int late_status_ = 0;
};

}  // namespace weft::sim
