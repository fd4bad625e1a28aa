// One MPI process. All of the engine's state hangs off it, so many can live in one address space.
#pragma once

#include <memory>

#include "comm/recovery/recovery.hpp"
#include "runtime/death_watch.hpp"
#include "runtime/network.hpp"

namespace weft {

class DynamicProcesses;
namespace watch {
class Profiler;
class Watchdog;
}  // namespace watch

class Process final : StallObserver, NonMovable {
 public:
  // If `only_transport` is given, as by the simulator, it carries everything and no other is opened.
  Process(Settings settings, std::unique_ptr<Bootstrap> bootstrap, os::Scheduler& scheduler,
          std::unique_ptr<Transport> only_transport = nullptr);
  ~Process();

  const Settings& settings() const { return settings_; }
  const Identity& identity() const { return bootstrap_->identity(); }
  Bootstrap& bootstrap() { return *bootstrap_; }
  Network& network() { return network_; }
  Endpoint& endpoint() { return endpoint_; }
  Progress& progress() { return endpoint_.progress; }
  Messenger& messenger() { return endpoint_.messenger; }
  watch::Watchdog& watch() { return *watch_; }
  watch::Profiler* profiler() { return profile_.get(); }
  Communicator& world() { return *world_; }
  Communicator& self() { return *self_; }
  // The intercommunicator to those who spawned this job; null if nobody did.
  const CommunicatorRef& parents() const { return parents_; }
  // Made on first use.
  DynamicProcesses& dynamic_processes();

  // For MPI_Init: returns once every rank of the job has started MPI.
  void wait_for_start();
  // From now on the job outlives this process, if it tolerates faults.
  void watch_deaths();
  // Collective over the job. Called, like everything else, between Progress::enter and leave.
  void finalize();
  // The collective part of finalize(), for a process whose sessions outlive MPI_Finalize.
  void wait_for_job();
  // Makes finalize() skip its collective part, since the other ranks need not use sessions at all.
  void leave_without_waiting() { waits_for_job_ = false; }
  // For a session that begins after finalize().
  void resume();

 private:
  void connect_to_parents();
  bool needs_only_memory() const;
  void pass_final_barrier();
  void wait_for_survivors(ContextId context);
  void on_stall(const Call& call, const Waitable& what, os::Nanoseconds idle) override;

  const Settings settings_;
  const std::unique_ptr<Bootstrap> bootstrap_;
  Network network_;
  Endpoint endpoint_;
  Recovery recovery_{endpoint_, *bootstrap_};
  std::optional<DeathWatch> death_watch_;
  const std::unique_ptr<watch::Watchdog> watch_;
  std::unique_ptr<watch::Profiler> profile_;  // null unless it is asked for
  const CommunicatorRef world_;
  const CommunicatorRef self_;
  CommunicatorRef parents_;
  std::unique_ptr<DynamicProcesses> dynamic_processes_;
  bool waits_for_job_ = true;
  bool has_told_launcher_ = false;
};

}  // namespace weft
