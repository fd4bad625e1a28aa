#include "launcher/agent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "launcher/background.hpp"
#include "launcher/children.hpp"
#include "launcher/mpir.hpp"
#include "launcher/pmi_server.hpp"
#include "launcher/profile.hpp"
#include "launcher/rank_deaths.hpp"
#include "launcher/signals.hpp"
#include "launcher/stack_service.hpp"
#include "launcher/words.hpp"
#include "os/exit.hpp"
#include "os/local_socket.hpp"

namespace weft::launcher {
namespace {

// The time between SIGTERM and SIGKILL.
constexpr Nanoseconds term_grace = 1 * os::second;
// How long a wrapper script may take to pass on the exit status of an MPI program that has died.
constexpr Nanoseconds wrapper_grace = 1 * os::second;
// How long background processes may run on when the job has failed, or be idle when it is interrupted.
constexpr Nanoseconds short_background_grace = 3 * os::second;
// How long the agent waits for background processes before it says so.
constexpr Nanoseconds background_note_delay = 5 * os::second;
// Slurm may send one signal to several processes of the job, each of which passes it on.
constexpr Nanoseconds same_signal_window = 2 * os::second;

enum class SignalRoute { front_end, slurm_through_launcher, slurm_to_all_processes };

class Agent : NonMovable {
 public:
  Agent(const Plan& plan, int node, Link uplink)
      : plan_(plan),
        node_(node),
        uplink_(std::move(uplink)),
        server_(plan, node, [this](const Message& message) { report(message); }),
        ranks_(plan, node, uplink_) {}

  void run() {
    if (const auto failure = ranks_.start(server_))
      report({Kind::failed, node_, 0, failure->status,
              fmt::format("{}: {}", plan_.hosts[node_], failure->text)});
    report_processes();
    reap();
    while (uplink_.is_open() && has_children_) poll_once();
    if (has_children_) kill_all();
    ranks_.forward_remaining_output();
    deaths_.report_all();
    check_for_open_mpi();
    send_profile_records(plan_, node_, server_.unfinalized_memory(), uplink_);
    uplink_.send({Kind::done, node_});
    for (uplink_.flush(); uplink_.has_unsent(); poller_.wait()) uplink_.watch(poller_, [](const Message&) {});
  }

 private:
  void poll_once() {
    server_.spawned_jobs().watch(poller_);  // first, since it may send a message
    signals_.watch(poller_, [this](Signal signal) { handle_signal(signal); });
    uplink_.watch(poller_, [this](const Message& message) { handle_message(message); });
    if (!waits_for_debugger_) server_.watch(poller_);
    stacks_.watch(poller_);
    ranks_.watch(poller_);
    for (int local = 0; local < ranks_.count(); ++local) {
      const Nanoseconds since = server_.mpi_state(local).disconnected_at;
      if (since == never || !ranks_.is_running(local) || has_failed_) continue;
      if (is_outlived(local))
        deaths_.add(local, std::nullopt);
      else
        poller_.at(since + wrapper_grace, [this, local] { report_disconnect(local); });
    }
    deaths_.watch(poller_);
    poller_.at(terminate_at_, [this] { terminate(); });
    poller_.at(kill_at_, [this] { spares_spawned_jobs() ? await_spawned_jobs() : kill_all(); });
    if (background_ && ended_at_ == never && kill_at_ == never) {
      poller_.at(background_->end_of_period(), [this] { check_background(); });
      poller_.at(daemons_->end_of_period(), [this] { check_daemons(); });
    }
    poller_.at(background_note_at_, [this] { note_background(); });
    poller_.wait();
    check_for_open_mpi();
    if ((ended_at_ != never || stop_signal_ != 0) && all_running_have_aborted()) server_.release_aborted();
  }

  void handle_message(const Message& message) {
    switch (message.kind) {
      case Kind::values: return server_.store(message);
      case Kind::addresses: return server_.take_addresses(message);
      case Kind::input: return ranks_.give_input(message.data);
      case Kind::reserved: return server_.spawned_jobs().answer(message);
      case Kind::signal: return pass_on(message.value, SignalRoute::front_end);
      case Kind::slurm_signal: return pass_on(message.value, SignalRoute::slurm_through_launcher);
      case Kind::end: is_told_to_stop_ = message.rank != 0; return end(message.value * os::millisecond);
      case Kind::locate: return report_rank_states();
      case Kind::died: return server_.announce_deaths(decode_ranks(message.data));
      case Kind::job_over: return server_.announce_job_over(message.value);
      case Kind::kill: return deaths_.kill(message);
      case Kind::resume: waits_for_debugger_ = false; return;
      default: return;
    }
  }

  void handle_signal(Signal signal) {
    if (signal.number == SIGCHLD)
      reap();
    else if (signal.is_from_slurm && signal.number != SIGCONT)
      pass_on(signal.number, SignalRoute::slurm_to_all_processes);
    else if (asks_to_stop(signal.number))
      uplink_.send({Kind::signalled, node_, 0, signal.number});
  }

  // The ranks get a signal once, however many routes it comes by. Slurm signals the agent only where it is
  // configured to signal every process of a step, so the ranks then have the signal already.
  void pass_on(int signal, SignalRoute route) {
    if (signal == SIGKILL) return kill_all();
    if (signal == SIGTERM) report_rank_states();
    if (asks_to_stop(signal)) stop_signal_ = signal;
    const auto last = last_signals_.find(signal);
    if (last != last_signals_.end() && last->second.route != route &&
        now() < last->second.time + same_signal_window)
      return;
    last_signals_[signal] = {route, now()};
    if (route != SignalRoute::slurm_to_all_processes) signal_job(signal);
  }

  // True if the job goes on without this rank, whose MPI program has ended.
  bool is_outlived(int local) const {
    return deaths_.has_died(local) ||
           (server_.mpi_state(local).may_die && !server_.mpi_state(local).aborted && stop_signal_ == 0 &&
            ended_at_ == never);
  }

  // A failure of this job does not end the spawned jobs that are detached from it.
  bool spares_spawned_jobs() {
    return !server_.spawned_jobs().detached().empty() && stop_signal_ == 0 && !is_told_to_stop_;
  }

  void signal_all_but_spawned_jobs(int signal) {
    std::set<pid_t> spared = server_.spawned_jobs().detached();
    for (const ProcessInfo& process : list_descendants())
      if (spared.contains(process.parent) || spared.contains(process.pid))
        spared.insert(process.pid);
      else
        ::kill(process.pid, signal);
  }

  void await_spawned_jobs() {
    kill_at_ = now() + os::second;
    signal_all_but_spawned_jobs(SIGKILL);
    uplink_.send({Kind::outlived, node_});
  }

  void signal_job(int signal) const {
    if (ranks_.any_running()) return ranks_.signal_all(signal);
    for (const ProcessInfo& process : list_descendants()) ::kill(process.pid, signal);
  }

  void note(std::string text) { uplink_.send({.kind = Kind::note, .data = std::move(text)}); }

  void report_processes() {
    std::vector<pid_t> pids(ranks_.count());
    for (int local = 0; local < ranks_.count(); ++local) pids[local] = ranks_.pid_of(local);
    uplink_.send({Kind::processes, node_, 0, 0, encode_processes(pids)});
  }

  void report_rank_states() {
    if (std::exchange(has_reported_states_, true) || ended_at_ != never) return;
    for (int local = 0; local < ranks_.count(); ++local)
      if (server_.mpi_state(local).in_mpi)
        return uplink_.send({Kind::rank_states, node_, 0, 0, stacks_.read_rank_states()});
  }

  void check_for_open_mpi() {
    if (const auto rank = ranks_.open_mpi_rank(); rank && !has_failed_)
      report({Kind::failed, node_, *rank, 1,
              fmt::format(
                  "{} runs on Open MPI's own library, which cannot join this job. A script must add to "
                  "LD_PRELOAD and LD_LIBRARY_PATH and not replace them, and Open MPI must not be linked "
                  "statically. If each rank is meant to be a job of its own, set WEFT_BOOTSTRAP=singleton",
                  plan_.describe(*rank))});
  }

  // Only the first failure is reported. Later ones, and aborts after Kind::end, are its consequences.
  void report(const Message& message) {
    const bool is_failure = message.kind == Kind::failed || message.kind == Kind::aborted;
    if (is_failure && std::exchange(has_failed_, true)) return;
    if (message.kind != Kind::aborted || ended_at_ == never) uplink_.send(message);
  }

  void reap() {
    has_children_ = reap_children([this](pid_t pid, int status) {
      if (const auto local = ranks_.mark_ended(pid)) report_exit(*local, status);
    });
    if (has_children_ && !ranks_.any_running() && !background_) await_background();
  }

  void await_background() {
    const Nanoseconds period = plan_.background_timeout * os::millisecond;
    const bool is_interrupted = stop_signal_ == SIGINT || stop_signal_ == SIGQUIT;
    background_.emplace(is_interrupted ? std::min(period, short_background_grace) : period);
    daemons_.emplace(period / 10);
    background_note_at_ = now() + background_note_delay;
    if (ended_at_ != never) hurry_background();
  }

  void hurry_background() {
    background_note_at_ = never;
    if (kill_at_ == never)  // otherwise SIGTERM has been sent
      terminate_at_ = now() + std::min(plan_.background_timeout * os::millisecond, short_background_grace);
  }

  void note_background() {
    background_note_at_ = never;
    if (has_children_ && !spares_spawned_jobs())
      note(fmt::format("waiting for {}, which the ranks on {} left running", BackgroundProcesses::names(),
                       plan_.hosts[node_]));
  }

  void check_background() {
    if (!background_->have_worked()) end_idle_background();
  }

  // A daemon such as ssh-agent has none of the job's output to deliver, so it gets a shorter idle period.
  void check_daemons() {
    if (!daemons_->have_worked() && !ranks_.has_open_output() && BackgroundProcesses::are_daemons())
      end_idle_background();
  }

  // An MPI program is spared: a signal may kill its wrapper script at once, while it writes a checkpoint.
  void end_idle_background() {
    for (int local = 0; local < ranks_.count(); ++local)
      if (server_.mpi_state(local).in_mpi && server_.mpi_state(local).disconnected_at == never) return;
    if (ended_at_ == never && kill_at_ == never && !spares_spawned_jobs()) terminate();
  }

  void report_exit(int local, int wait_status) {
    if (wait_status != 0) {
      ranks_.forward_pending_errors(local);
      check_for_open_mpi();
    }
    const MpiState& mpi_state = server_.read_pending(local);
    if (is_outlived(local)) return deaths_.add(local, wait_status);
    if (mpi_state.aborted || (ended_at_ != never && !died_before_end_.contains(local))) return;
    const int rank = ranks_.rank_of(local), status = os::exit_status_of(wait_status);
    const bool is_excused =
        status == 0 || (plan_.on_failure == Plan::failure_is_ignored && WIFEXITED(wait_status));
    const bool spares_others =
        !mpi_state.in_mpi && (is_excused || plan_.on_failure != Plan::failure_ends_job);
    if (spares_others) report({Kind::exited, node_, rank, mpi_state.init_count});
    if (spares_others && is_excused) return;

    const bool is_late = mpi_state.init_count > 0 && !mpi_state.in_mpi;
    const std::string_view when = is_late ? " after MPI_Finalize"
                                  : mpi_state.in_mpi && WIFEXITED(wait_status)
                                      ? " without calling MPI_Finalize"
                                      : "";
    report({is_late || spares_others ? Kind::failed_late : Kind::failed, node_, rank, std::max(status, 1),
            fmt::format("{} {}{}{}", plan_.describe(rank), describe_exit(wait_status), when,
                        last_calls(local))});
  }

  void report_disconnect(int local) {
    const int rank = ranks_.rank_of(local);
    report({Kind::failed, node_, rank, 1,
            fmt::format("the MPI program of {} ended without calling MPI_Finalize{}", plan_.describe(rank),
                        last_calls(local))});
  }

  // Looking up source lines is slow, so it is done for the first failure only.
  std::string last_calls(int local) const { return has_failed_ ? "" : server_.last_calls(local); }

  // A rank that has already died may be the real cause of the end, so report_exit() still reports it. A dying
  // process closes its connections one by one, and a peer may have noticed before this agent can.
  void end(Nanoseconds grace) {
    if (ended_at_ != never) return;
    std::set<pid_t> dying;
    for (const ProcessInfo& process : list_descendants())
      if (process.is_exiting) dying.insert(process.pid);
    for (int local = 0; local < ranks_.count(); ++local)
      if (const MpiState& state = server_.read_pending(local);
          state.disconnected_at != never || (state.in_mpi && dying.contains(state.pid)))
        died_before_end_.insert(local);
    ended_at_ = now();
    terminate_at_ = ended_at_ + grace;
    if (background_) hurry_background();
  }

  bool all_running_have_aborted() const {
    for (int local = 0; local < ranks_.count(); ++local)
      if (ranks_.is_running(local) && !server_.mpi_state(local).aborted) return false;
    return true;
  }

  void terminate() {
    terminate_at_ = background_note_at_ = never;
    if (!has_children_) return;
    kill_at_ = std::min(kill_at_, now() + term_grace);
    if (spares_spawned_jobs()) return signal_all_but_spawned_jobs(SIGTERM);
    if (background_)
      note(fmt::format("ending {}, which the ranks on {} left running{}", BackgroundProcesses::names(),
                       plan_.hosts[node_], ended_at_ == never ? " idle (WEFT_BACKGROUND_TIMEOUT)" : ""));
    signal_job(SIGTERM);
    signal_job(SIGCONT);
  }

  void kill_all() {
    ranks_.signal_all(SIGKILL);
    kill_descendants();
    has_children_ = false;
  }

  const Plan& plan_;
  int node_;
  Link uplink_;
  Poller poller_;
  Signals signals_;
  PmiServer server_;
  Ranks ranks_;
  RankDeaths deaths_{plan_, node_, server_, ranks_, uplink_};
  StackService stacks_{plan_};
  bool waits_for_debugger_ = plan_.waits_for_debugger != 0;
  bool has_reported_states_ = false;
  bool has_children_ = true;
  bool has_failed_ = false;
  bool is_told_to_stop_ = false;  // by the user or --timeout, and not because of a failure
  int stop_signal_ = 0;
  struct LastSignal {
    SignalRoute route;
    Nanoseconds time;
  };
  std::map<int, LastSignal> last_signals_;         // by signal number
  std::set<int> died_before_end_;                  // local ranks
  std::optional<BackgroundProcesses> background_;  // set once every rank has exited
  std::optional<BackgroundProcesses> daemons_;     // the same processes, measured over a tenth of the period
  Nanoseconds ended_at_ = never, terminate_at_ = never, kill_at_ = never, background_note_at_ = never;
};

[[noreturn]] void run_agent(const Plan& plan, int node, os::Descriptor socket) {
  // With a process group and a name of its own, the agent survives a signal to its parent's group or name.
  ::setpgid(0, 0);
  ::prctl(PR_SET_NAME, "weft-agent");
  adopt_orphans();
  try {
    Agent agent(plan, node, Link(std::move(socket)));
    agent.run();
    ::_exit(0);
  } catch (const std::exception& error) {
    kill_descendants();
    std::signal(SIGTTOU, SIG_IGN);
    say(fmt::format("{}: {}", plan.hosts[node], error.what()));
    ::_exit(1);
  }
}

}  // namespace

StartedAgent fork_agent(const Plan& plan, int node, std::span<const int> to_close) {
  auto [ours, theirs] = os::stream_pair();
  const pid_t pid = ::fork();
  if (pid < 0) fail_system("cannot start the agent on {}", plan.hosts[node]);
  if (pid > 0) return {pid, Link(std::move(ours))};
  ours = {};
  for (const int descriptor : to_close) ::close(descriptor);
  run_agent(plan, node, std::move(theirs));
}

}  // namespace weft::launcher
