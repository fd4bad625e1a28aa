#include "launcher/relay.hpp"

#include <fcntl.h>

#include <csignal>
#include <optional>

#include "base/error.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/children.hpp"
#include "launcher/plan.hpp"
#include "launcher/relay_connection.hpp"
#include "launcher/signals.hpp"
#include "launcher/subtree.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

// How much later than the batch script's node another may get Slurm's signal.
constexpr Nanoseconds slurm_signal_delay = 3 * os::second;

class Relay : NonMovable {
 public:
  Relay(Link uplink, std::span<const int> descriptors)
      : uplink_(std::move(uplink)), descriptors_(descriptors) {}

  int run() {
    while (uplink_.is_open() && !is_finished()) poll_once();
    // Slurm's SIGTERM may kill the batch script and the front end with it, before it has even reached this
    // node. The ranks then still get their time to write a checkpoint.
    const Nanoseconds signal_due = now() + slurm_signal_delay;
    while (is_in_slurm_step() && subtree_ && !is_finished() && (slurm_stops_ranks_ || now() < signal_due))
      poll_once();
    subtree_.reset();
    uplink_.send({Kind::done, node_});
    // The parent closes the link. Closing it here could reset the connection and lose the last messages.
    while (uplink_.is_open()) poll_once();
    return 0;
  }

 private:
  bool is_finished() const { return subtree_ && subtree_->is_finished(); }

  void poll_once() {
    uplink_.watch(poller_, [this](const Message& message) { pass_down(message); });
    if (subtree_) subtree_->watch(poller_, !uplink_.is_congested());
    signals_.watch(poller_, [this](Signal signal) { handle_signal(signal); });
    poller_.at(next_tick_, [this] { tick(); });
    poller_.wait();
    if (subtree_) subtree_->check_branches();
  }

  void handle_signal(Signal signal) {
    const bool stops = asks_to_stop(signal.number);
    if (!signal.is_from_slurm || !subtree_) {
      if (stops) uplink_.send({Kind::signalled, node_, 0, signal.number});
    } else if (stops || is_for_ranks(signal.number)) {
      if (stops) uplink_.send({Kind::slurm_stops, node_, 0, signal.number});
      slurm_stops_ranks_ = slurm_stops_ranks_ || stops;
      subtree_->send({.kind = Kind::slurm_signal, .value = signal.number});
    }
  }

  void tick() {
    next_tick_ = now() + os::second;
    const int silent_seconds = uplink_.tick();
    if (!is_suspended_ && plan_.node_timeout > 0 && silent_seconds > plan_.node_timeout) uplink_.close();
  }

  // Once the front end is gone, a rank that waits for an address must learn that there is none.
  void pass_up(const Message& message) {
    if (message.kind == Kind::last_fetch && !uplink_.is_open() && subtree_)
      return subtree_->send({Kind::addresses, message.node, 0, message.value});
    uplink_.send(message);
  }

  void pass_down(const Message& message) {
    if (message.kind == Kind::plan) return start(message);
    if (!subtree_) return;
    if (message.kind == Kind::signal) is_suspended_ = message.value == SIGTSTP;
    if (message.kind == Kind::end) subtree_->abandon_unstarted();
    subtree_->send(message);
  }

  void start(const Message& message) {
    plan_ = decode_plan(message.data);
    node_ = message.node;
    if (node_ < 0 || message.value <= node_ || message.value > std::ssize(plan_.hosts))
      fail(ErrorClass::other, "the job has no nodes {} to {}", node_, message.value);
    if (!plan_.own_cpus.empty()) os::CpuSet::parse(plan_.own_cpus).apply();
    subtree_.emplace(plan_, [this](const Message& upward) { pass_up(upward); });
    subtree_->start_agent(node_, descriptors_);
    subtree_->start_relays(node_ + 1, message.value);
  }

  Link uplink_;
  std::span<const int> descriptors_;
  Poller poller_;
  Signals signals_;
  Plan plan_;
  int node_ = 0;
  std::optional<Subtree> subtree_;
  bool slurm_stops_ranks_ = false;
  bool is_suspended_ = false;  // the user has suspended mpiexec, so missing pings are expected
  Nanoseconds next_tick_ = now() + os::second;
};

}  // namespace

int run_relay(std::span<const std::string> address, std::string host) {
  if (!address.empty()) {
    if (host.empty()) {
      enter_slurm_step();
      host = environment_text("SLURMD_NODENAME");
    }
    auto [socket, cipher] = connect_to_front_end(address, host == "localhost" ? host_name() : host);
    const int descriptors[] = {socket.get()};
    return Relay(Link(std::move(socket), cipher), descriptors).run();
  }
  os::write_all(STDOUT_FILENO, relay_banner);
  const int descriptors[] = {::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                             ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(open_null_device().get(), standard);
  return Relay(Link(os::Descriptor(descriptors[0]), os::Descriptor(descriptors[1])), descriptors).run();
}

}  // namespace weft::launcher
