#include "runtime/process.hpp"

#include <cstdlib>

#include "comm/bootstrap_collective.hpp"
#include "comm/contexts.hpp"
#include "comm/creation.hpp"
#include "comm/dynamic_processes.hpp"
#include "watch/profile/profiler.hpp"
#include "watch/watchdog.hpp"

namespace weft {

Process::Process(Settings settings, std::unique_ptr<Bootstrap> bootstrap, os::Scheduler& scheduler,
                 std::unique_ptr<Transport> only_transport)
    : settings_(std::move(settings)),
      bootstrap_(std::move(bootstrap)),
      network_(settings_, *bootstrap_, scheduler),
      endpoint_(settings_, bootstrap_->identity(), scheduler, network_),
      watch_(std::make_unique<watch::Watchdog>(endpoint_, *bootstrap_)),
      world_(make_world(endpoint_)),
      self_(make_self(endpoint_)) {
  if (!settings_.profile.empty() || !settings_.trace.empty())
    profile_ = std::make_unique<watch::Profiler>(endpoint_, bootstrap_->status_file());
  network_.open(endpoint_, std::move(only_transport));
  connect_to_parents();
}

Process::~Process() = default;

void Process::connect_to_parents() {
  const char* given = std::getenv(parent_port_variable);
  if (!given) return;
  const ConnectArguments port{given, settings_.port_timeout};
  ::unsetenv(parent_port_variable);  // programs that this one starts have no such parents
  parents_ = dynamic_processes().connect(*world_, 0, [&] { return port; });
  parents_->name = "MPI_COMM_PARENT";
}

DynamicProcesses& Process::dynamic_processes() {
  if (!dynamic_processes_) {
    if (endpoint_.scheduler.is_simulated())
      fail(ErrorClass::unsupported_operation, "a simulated job cannot start or meet other jobs");
    dynamic_processes_ = std::make_unique<DynamicProcesses>(endpoint_, network_);
    progress().add_observer(*this);
  }
  return *dynamic_processes_;
}

// A spawned job that has failed will never send what this process may be waiting for.
void Process::on_stall(const Call&, const Waitable&, os::Nanoseconds) {
  if (const auto failure = dynamic_processes_->spawned_jobs.check())
    bootstrap_->abort(failure->exit_status, failure->message);
}

bool Process::needs_only_memory() const {
  return identity().size == 1 || (identity().placement.node_count() == 1 && endpoint_.node_memory &&
                                  settings_.transports.front() == "shm");
}

void Process::wait_for_start() {
  const ContextId context = derive_context(world_->context, ContextPurpose::start);
  BootstrapCollective job(endpoint_, world_->group, world_->rank, context, "MPI_COMM_WORLD");
  if (needs_only_memory()) job.barrier();  // a job with a network has waited in Bootstrap::fence
  if (profile_) profile_->start(job, static_cast<bool>(parents_));
  watch_deaths();
}

void Process::watch_deaths() {
  if (!identity().tolerates_faults || death_watch_) return;
  death_watch_.emplace(endpoint_, *bootstrap_);
  recovery_.start_connecting();
}

void Process::wait_for_job() {
  pass_final_barrier();
  watch_->resume_querying();
}

void Process::pass_final_barrier() {
  messenger().drain(/*precedes_final_barrier=*/true);
  // In a context of its own, so that it never pairs with a collective that only some ranks called.
  const ContextId context = derive_context(world_->context, ContextPurpose::finalize);
  BootstrapCollective job(endpoint_, world_->group, world_->rank, context, "MPI_COMM_WORLD");
  if (death_watch_) job.set_scope({context, world_->group});
  try {
    watch_->finalize_barrier(job, *world_);
    if (profile_) profile_->report(job);
    // A watchdog query may be opening a link to a rank, which must not exit before the link is made.
    watch_->stop_querying(!needs_only_memory());
    if (!needs_only_memory()) network_.exchange_addresses(job);
  } catch (const Error& error) {
    if (!error.is_recoverable()) throw;
    wait_for_survivors(context);
  }
  if (death_watch_) bootstrap_->announce_job_over();
}

// A rank that has passed the barrier or the agreement exits, and so cannot help the others through theirs. It
// tells the launcher instead.
void Process::wait_for_survivors(ContextId context) {
  const auto job = make_ref<Communicator>(endpoint_, world_->group, world_->rank, context);
  const RequestPtr agreement = recovery_.agree(*job, 0, [](const Vote&) {});
  progress().wait_until(*agreement, [&] { return agreement->is_done() || death_watch_->is_job_over(); });
}

void Process::finalize() {
  if (waits_for_job_) pass_final_barrier();
  if (dynamic_processes_) dynamic_processes_->close();
  if (waits_for_job_) messenger().drop_unreceived_sends();
  messenger().drain();
  watch_->stop_querying(false);
  endpoint_.progress_thread.stop();
  messenger().cancel_receives();
  network_.close();
  if (endpoint_.gpus) endpoint_.gpus->close();
  watch_->note_finalized();
  if (!std::exchange(has_told_launcher_, true)) bootstrap_->finalize();
}

void Process::resume() {
  network_.reopen();
  watch_->note_resumed();
  // libfabric may retry a query to a rank that has exited for ever, and OfiLink::close would wait for it.
  const auto is_ofi = [](const auto& transport) { return transport->name() == "ofi"; };
  if (needs_only_memory() || std::ranges::none_of(network_.transports(), is_ofi)) watch_->resume_querying();
}

}  // namespace weft
