#include "launcher/front_end.hpp"

#include <fcntl.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/console.hpp"
#include "launcher/dead_ranks.hpp"
#include "launcher/job_info.hpp"
#include "launcher/mpir.hpp"
#include "launcher/network_check.hpp"
#include "launcher/outcome.hpp"
#include "launcher/profile.hpp"
#include "launcher/rank_states.hpp"
#include "launcher/scheduler_launch.hpp"
#include "launcher/signals.hpp"
#include "launcher/slurm_step.hpp"
#include "launcher/subtree.hpp"
#include "launcher/words.hpp"

namespace weft::launcher {
namespace {

// How long the other ranks may run after a failure. One may be about to print the reason, such as a usage
// message.
constexpr int milliseconds_to_print = 100;
// How long the agents may take to end their ranks and report that.
constexpr Nanoseconds ending_grace = 6 * os::second;
// How long the ranks may take to exit after a signal before the user is told what mpiexec waits for.
constexpr Nanoseconds stop_note_delay = 3 * os::second;
// The exit status after --timeout, as in timeout(1).
constexpr int timeout_status = 124;

class FrontEnd : NonMovable {
 public:
  explicit FrontEnd(const Job& job) : job_(job), plan_(job.plan) {}

  int run() {
    start();
    while (is_starting() || !subtree_->is_finished()) poll_once();
    signal_step_.reset();
    step_.reset();
    subtree_.reset();
    timeout_at_ = never;
    console_.finish();
    drain_console();
    profile_records_.report();
    dead_ranks_.finish();
    explain();
    if (outcome_.exit_status() != 0) print_rank_states();
    drain_console();
    return outcome_.exit_status();
  }

 private:
  void start() {
    const int nodes = plan_.placement.node_count();
    if (lifeline_ >= 0) ::fcntl(lifeline_, F_SETFD, FD_CLOEXEC);
    subtree_.emplace(plan_, [this](const Message& message) { handle_message(message); });
    if (job_.local_node) subtree_->start_agent(*job_.local_node, {});
    if (job_.starter != Scheduler::none) {
      step_.emplace(job_);
    } else {
      subtree_->start_relays(0, job_.local_node.value_or(nodes));
      subtree_->start_relays(job_.local_node.value_or(nodes) + 1, nodes);
    }
    if (job_.needs_signal_step) signal_step_.emplace(plan_);
    if (nodes > 1 || !job_.local_node) publish_job_info();
    for (const std::string& note : job_.notes) console_.say(note);
    if (outcome_.is_fatal()) end(0);
  }

  void publish_job_info() {
    job_info_ = JobInfo{job_name(static_cast<JobId>(plan_.job)), plan_.placement.rank_count(), plan_.ssh,
                        std::string(job_.starter == Scheduler::slurm ? environment_text("SLURM_JOB_ID") : ""),
                        plan_.hosts}
                    .publish();
  }

  // True while some relays have no link, and so would miss a message.
  bool is_starting() const { return step_ && step_->is_starting(); }

  void poll_once() {
    subtree_->watch(poller_, !console_.is_congested());
    slots_.watch(poller_);
    if (step_) step_->watch(poller_);
    if (signal_step_) signal_step_->watch(poller_, [this](int signal) { pass_on_from_slurm(signal); });
    poller_.at(stop_note_at_, [this] { note_stopping(); });
    poller_.at(rank_states_.due_at(), [this] { print_rank_states(); });
    poller_.on_readable(lifeline_, [this] { check_lifeline(); });
    if (!is_starting()) input_.watch(poller_, [this](const Message& input) { subtree_->send(input); });
    poller_.at(timeout_at_, [this] { time_out(); });
    wait();
    subtree_->check_branches();
    if (const auto failure = step_ ? step_->check(*subtree_) : std::nullopt) on_step_failure(*failure);
    if (outcome_.is_fatal() && !stop_signal_) end(milliseconds_to_print);
  }

  // Slurm limits the steps of a job, and srun may not work in a container. This host needs neither.
  void on_step_failure(const std::string& why) {
    if (plan_.own_cpus.empty()) return outcome_.set_cause(1, why);
    console_.say(why +
                 "\nmpiexec starts the ranks itself, so Slurm will kill them when the batch script ends");
    step_.reset();
    subtree_->start_agent(0, {});
  }

  void explain() {
    if (std::exchange(has_explained_, true)) return;
    for (const std::string& text : outcome_.explanation()) console_.say(with_origins(plan_, text));
  }

  void await_spawned_jobs() {
    if (must_end_now_) return;
    abandon_at_ = now() + ending_grace;
    if (has_explained_) return;
    explain();
    console_.say("mpiexec waits for the spawned jobs that have disconnected; Ctrl-C ends them");
  }

  void print_rank_states() {
    if (const auto report = rank_states_.take_report()) console_.say(*report);
  }

  void check_lifeline() {
    const std::optional<std::string> bytes = read_some(lifeline_);
    if (!bytes) return;
    lifeline_ = -1;
    if (bytes->empty())
      outcome_.set_cause(1, "");
    else
      detachment_ = detach_from_spawning_job();
  }

  void drain_console() {
    while (!console_.is_idle() && !has_dropped_output_) wait();
  }

  void wait() {
    console_.watch(poller_);
    signals_.watch(poller_, [this](Signal signal) { handle_signal(signal.number); });
    poller_.at(stop_at_, [this] { force_stop(); });
    poller_.at(abandon_at_, [this] { abandon_agents(); });
    poller_.wait();
    // Agents cannot finish while their output is held up here, so that time is not counted against them.
    if (abandon_at_ != never && !console_.is_idle() && !must_end_now_) abandon_at_ = now() + ending_grace;
    if (const int error = console_.write_error(); error == EPIPE)
      outcome_.set_cause(128 + SIGPIPE, "");
    else if (error != 0)
      outcome_.set_cause(1, fmt::format("cannot write the job's output{}{}: {}",
                                        console_.failed_file().empty() ? "" : " to ", console_.failed_file(),
                                        errno_text(error)));
  }

  void send(const Message& message) {
    if (subtree_) subtree_->send(message);
  }

  void handle_message(const Message& message) {
    switch (message.kind) {
      case Kind::output: return console_.print(message);
      case Kind::note:
        if (printed_notes_.insert(message.data).second) console_.say(message.data);
        return;
      case Kind::profile: return profile_records_.take(message);
      case Kind::input_taken: return input_.resume(message);
      case Kind::reserve:
      case Kind::release: return slots_.handle_message(message);
      case Kind::published: published_[message.node] = message.data; return;
      case Kind::fence: return gather_fence(message.data);
      case Kind::fetch:
      case Kind::last_fetch:
        return send({Kind::addresses, message.node, 0, message.value, published_[message.value]});
      case Kind::signalled: return stop(message.value, "the agent on " + plan_.hosts.at(message.node));
      case Kind::slurm_stops: return note_stop(message.value, "Slurm sent");
      case Kind::rank_states: return rank_states_.add(message.data);
      case Kind::processes:
        if (processes_.add_node(message.node, message.data) && plan_.waits_for_debugger) send({Kind::resume});
        return;
      case Kind::outlived: return await_spawned_jobs();
      case Kind::started:
      case Kind::died:
      case Kind::death:
      case Kind::node_lost:
      case Kind::abort_ranks:
      case Kind::job_over: return dead_ranks_.handle_message(message);
      default: return outcome_.handle_message(message);
    }
  }

  // Every agent gets these values: the agents' contacts, and what the ranks of another MPI library have put.
  void gather_fence(const std::string& values) {
    fence_values_ += values;
    const bool is_complete = ++fenced_nodes_ == plan_.placement.node_count();
    if (is_complete) fenced_nodes_ = 0;
    if (is_complete || (std::ssize(fence_values_) > 1 * MiB && !is_starting()))
      send({.kind = Kind::values, .value = is_complete, .data = std::exchange(fence_values_, "")});
  }

  void handle_signal(int signal) {
    if (signal == SIGINT && stop_at_ != never && now() > stopped_at_ + 100 * os::millisecond) {
      force_stop();  // Ctrl-C again; the delay skips the duplicate that timeout(1) sends
    } else if (asks_to_stop(signal)) {
      stop(signal, "mpiexec");
    } else if (is_for_ranks(signal) || signal == SIGCONT || signal == SIGTSTP) {
      send({.kind = Kind::signal, .value = signal});
      if (signal != SIGTSTP) return;
      if (subtree_) subtree_->flush();
      std::raise(SIGSTOP);
    }
  }

  // Slurm kills the job itself when its time is up, so WEFT_SIGNAL_GRACE does not apply.
  void pass_on_from_slurm(int signal) {
    if (asks_to_stop(signal)) note_stop(signal, "Slurm sent");
    send({.kind = Kind::slurm_signal, .node = *job_.local_node, .value = signal});
  }

  void note_stop(int signal, const std::string& event) {
    if (stop_signal_) return;
    stop_signal_ = signal;
    stopped_at_ = now();
    outcome_.blame_signal(fmt::format("{} {}, which ended the job", event, signal_name(signal)));
  }

  void stop(int signal, const std::string& receiver) {
    if (stop_at_ != never || must_end_now_) return;
    const bool is_from_slurm_too = signal == stop_signal_ && now() < stopped_at_ + os::second;
    note_stop(signal, receiver + " received");
    send({.kind = Kind::signal, .value = signal});
    if (is_from_slurm_too) return;
    stop_at_ = from_now(job_.settings.signal_grace);
    stop_note_at_ = now() + stop_note_delay;
    if (is_starting()) force_stop();
  }

  void note_stopping() {
    stop_note_at_ = never;
    if (stop_at_ == never || now() + os::second > stop_at_) return;
    console_.say(
        fmt::format("the ranks have {} s to exit after {} (WEFT_SIGNAL_GRACE); Ctrl-C kills them now",
                    job_.settings.signal_grace, signal_name(stop_signal_)));
  }

  void force_stop() {
    stop_at_ = never;
    outcome_.set_cause(128 + stop_signal_, "");
    send({.kind = Kind::signal, .value = SIGKILL});
    must_end_now_ = true;
    end(0);
  }

  void time_out() {
    timeout_at_ = never;
    outcome_.set_cause(timeout_status, fmt::format("the job timed out after {} s (--timeout)", job_.timeout));
    send({Kind::locate});
    must_end_now_ = true;
    end(0);
  }

  void end(int grace_in_milliseconds) {
    if (abandon_at_ != never) return;
    abandon_at_ = now() + ending_grace;
    if (step_) step_->cancel();
    if (subtree_) subtree_->abandon_unstarted();
    send({.kind = Kind::end, .rank = must_end_now_, .value = grace_in_milliseconds});
  }

  // Closes the links to agents that have not finished. Output that is held up is waited for, unless the user
  // has asked for the end.
  void abandon_agents() {
    abandon_at_ = now() + ending_grace;
    if (!console_.is_idle() && !must_end_now_) return;
    has_dropped_output_ = !console_.is_idle();
    if (subtree_) subtree_->abandon();
  }

  const Job& job_;
  const Plan& plan_;
  ProfileRecords profile_records_{job_};
  Poller poller_;
  Signals signals_;
  Console console_{job_.output, plan_};
  InputRelay input_{plan_};
  SlotServer slots_{job_.pool,
                    {.universe_size = plan_.universe_size, .launch_with = job_.launch_with},
                    [this](const Message& message) { send(message); }};
  Outcome outcome_{plan_};
  DeadRanks dead_ranks_{plan_, console_, outcome_, [this](const Message& message) { send(message); }};
  RankStates rank_states_{plan_};
  ProcessTable processes_{plan_};
  std::optional<Subtree> subtree_;
  std::optional<SchedulerLaunch> step_;
  std::optional<SignalStep> signal_step_;
  os::Descriptor job_info_;
  int lifeline_ = job_.lifeline;
  Link detachment_;
  bool has_explained_ = false;
  std::set<std::string> printed_notes_;

  std::map<int, std::string> published_;  // by node; see address_exchange.hpp
  std::string fence_values_;
  int fenced_nodes_ = 0;

  int stop_signal_ = 0;
  bool must_end_now_ = false;
  bool has_dropped_output_ = false;
  Nanoseconds timeout_at_ = job_.timeout > 0 ? from_now(job_.timeout) : never;
  Nanoseconds stopped_at_ = never, stop_note_at_ = never, stop_at_ = never, abandon_at_ = never;
};

}  // namespace

int run_front_end(const Job& job) { return FrontEnd(job).run(); }

}  // namespace weft::launcher
