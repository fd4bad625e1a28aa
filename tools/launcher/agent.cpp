#include "launcher/agent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "launcher/children.hpp"
#include "launcher/pmi_server.hpp"
#include "launcher/ranks.hpp"
#include "launcher/signals.hpp"
#include "os/exit_status.hpp"
#include "os/local_socket.hpp"

namespace weft::launcher {
namespace {

// Between SIGTERM and SIGKILL.
constexpr Nanoseconds term_grace = 1 * os::second;
// For a wrapper to pass on the status of a program that has died.
constexpr Nanoseconds wrapper_grace = 1 * os::second;
// For what the ranks started, such as a compressor behind a pipe, to finish after them.
constexpr Nanoseconds leftover_grace = 1 * os::second;

class Agent : Pinned {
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
              fmt::format("{}: {}", plan_.hosts[node_], failure->words)});
    reap();
    while (uplink_.is_open() && has_children_) turn();
    if (has_children_) kill_all();
    ranks_.forward_remaining_output();
    uplink_.send({Kind::done, node_});
    for (uplink_.flush(); uplink_.has_unsent(); poller_.wait()) uplink_.watch(poller_, [](const Message&) {});
  }

 private:
  void turn() {
    uplink_.watch(poller_, [this](const Message& message) { obey(message); });
    server_.watch(poller_);
    ranks_.watch(poller_);
    signals_.watch(poller_, [this](int signal) { handle_signal(signal); });
    for (int local = 0; local < ranks_.count(); ++local)
      if (const Nanoseconds since = server_.attendance(local).hung_up_at;
          since != never && ranks_.is_running(local) && !has_failed_)
        poller_.at(since + wrapper_grace, [this, local] { judge_hang_up(local); });
    poller_.at(terminate_at_, [this] { terminate(); });
    poller_.at(kill_at_, [this] { kill_all(); });
    poller_.wait();
    if ((ended_at_ != never || was_signalled_) && has_children_ && all_wait_for_the_end()) kill_all();
  }

  void obey(const Message& message) {
    switch (message.kind) {
      case Kind::values: return server_.store(message);
      case Kind::input: return ranks_.give_input(message.data);
      case Kind::signal:
        was_signalled_ = was_signalled_ || asks_to_stop(message.value);
        return ranks_.signal_all(message.value);
      case Kind::end: return end(message.value * os::millisecond);
      default: return;
    }
  }

  void handle_signal(int signal) {
    if (signal == SIGCHLD) reap();
    if (asks_to_stop(signal)) uplink_.send({Kind::signalled, node_, 0, signal});
  }

  // Whatever fails after the first failure, or after the order to end, is only its consequence.
  void report(const Message& message) {
    const bool is_failure = message.kind == Kind::failed || message.kind == Kind::aborted;
    if (is_failure && std::exchange(has_failed_, true)) return;
    if (message.kind != Kind::aborted || ended_at_ == never) uplink_.send(message);
  }

  void reap() {
    has_children_ = reap_children([this](pid_t pid, int status) {
      if (const auto local = ranks_.mark_ended(pid)) judge_exit(*local, status);
    });
    if (!ranks_.any_running()) kill_at_ = std::min(kill_at_, now() + leftover_grace);
  }

  void judge_exit(int local, int wait_status) {
    const Attendance& attendance = server_.catch_up(local);
    if (attendance.aborted || (ended_at_ != never && attendance.hung_up_at > ended_at_)) return;
    const int rank = ranks_.rank_of(local), status = os::exit_status_of(wait_status);
    if (status == 0 && !attendance.in_mpi) return report({Kind::left, node_, rank, attendance.joins});

    const bool is_late = attendance.joins > 0 && !attendance.in_mpi;
    const std::string_view when = is_late ? " after MPI_Finalize"
                                  : attendance.in_mpi && WIFEXITED(wait_status)
                                      ? " without calling MPI_Finalize"
                                      : "";
    report({is_late ? Kind::failed_late : Kind::failed, node_, rank, std::max(status, 1),
            fmt::format("{} {}{}{}", plan_.describe(rank), os::describe_exit(wait_status), when,
                        last_calls(local))});
  }

  void judge_hang_up(int local) {
    const int rank = ranks_.rank_of(local);
    report({Kind::failed, node_, rank, 1,
            fmt::format("the MPI program of {} ended without calling MPI_Finalize{}", plan_.describe(rank),
                        last_calls(local))});
  }

  // Looking up source lines takes time, which only the first failure is worth.
  std::string last_calls(int local) const { return has_failed_ ? "" : server_.last_calls(local); }

  // A rank that had died by now may be the real cause, so it is still reported when it is reaped.
  void end(Nanoseconds grace) {
    if (ended_at_ != never) return;
    for (int local = 0; local < ranks_.count(); ++local) server_.catch_up(local);
    ended_at_ = now();
    terminate_at_ = ended_at_ + grace;
  }

  bool all_wait_for_the_end() const {
    bool any = false;
    for (int local = 0; local < ranks_.count(); ++local) {
      if (!ranks_.is_running(local)) continue;
      if (!server_.attendance(local).aborted) return false;
      any = true;
    }
    return any || (ended_at_ != never && !was_signalled_);
  }

  void terminate() {
    terminate_at_ = never;
    kill_at_ = std::min(kill_at_, now() + term_grace);
    ranks_.signal_all(SIGTERM);
    ranks_.signal_all(SIGCONT);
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
  bool has_children_ = true;
  bool has_failed_ = false;
  bool was_signalled_ = false;
  Nanoseconds ended_at_ = never, terminate_at_ = never, kill_at_ = never;
};

[[noreturn]] void be_agent(const Plan& plan, int node, os::Descriptor socket) {
  // Apart from the parent's group and name, a signal to either does not hit both.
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

StartedAgent fork_agent(const Plan& plan, int node, std::span<const int> parents) {
  auto [ours, theirs] = os::stream_pair();
  const pid_t pid = ::fork();
  if (pid < 0) fail_system("cannot start the agent on {}", plan.hosts[node]);
  if (pid > 0) return {pid, Link(std::move(ours))};
  ours = {};
  for (const int descriptor : parents) ::close(descriptor);
  be_agent(plan, node, std::move(theirs));
}

}  // namespace weft::launcher
