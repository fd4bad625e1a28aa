#include "transport/tcp/connector.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "os/socket.hpp"

namespace weft::tcp {

constexpr os::Nanoseconds head_start = 250 * os::millisecond;
constexpr os::Nanoseconds retry_pause = 500 * os::millisecond;
constexpr int wrong_program = EPROTO;

std::string name_of(const ProcessName& process, const ProcessName& self) {
  const ProcessId id = process.process;
  if (id.job == self.process.job) return fmt::format("rank {} on {}", id.rank, process.host);
  return fmt::format("rank {} of job {:08x} on {}", id.rank, static_cast<std::uint32_t>(id.job),
                     process.host);
}

std::string cannot_connect(const ProcessName& self, const ProcessName& peer) {
  return fmt::format("{} cannot connect to {} over TCP", name_of(self, self), name_of(peer, self));
}

Connector::Connector(const ConnectTarget& target, const ProcessName& self, const Settings& settings,
                     os::Nanoseconds now)
    : self_(self),
      peer_(target.peer),
      key_(target.key),
      settings_(settings),
      deadline_(now + settings.tcp_connect_timeout * os::second) {
  const os::Nanoseconds stagger = std::min(head_start, (deadline_ - now) / (2 * std::ssize(target.paths)));
  for (const os::SocketAddress& path : target.paths)
    attempts_.push_back({path, now + stagger * std::ssize(attempts_)});
}

void Connector::watch(PollSet& poll_set) const {
  const bool may_start = !is_committed() && poll_set.now() < deadline_;
  if (poll_set.now() < deadline_) poll_set.wake_by(std::min(deadline_, poll_set.now() + os::second));
  for (const Attempt& attempt : attempts_) {
    if (attempt.handshake)
      poll_set.add(attempt.handshake->socket.get(), attempt.stage == Stage::connecting ? POLLOUT : POLLIN);
    else if (attempt.stage == Stage::due && may_start)
      poll_set.wake_by(attempt.start_at);
  }
}

std::optional<Handshake> Connector::advance(const PollSet& poll_set) {
  const os::Nanoseconds now = poll_set.now();
  for (Attempt& attempt : attempts_) {
    if (attempt.stage == Stage::due && now >= attempt.start_at && now < deadline_ && !is_committed()) {
      start(attempt, now);
    } else if (attempt.handshake && poll_set.is_ready(attempt.handshake->socket.get())) {
      if (attempt.stage == Stage::connecting)
        send_hello(attempt, now);
      else if (attempt.stage == Stage::hello_sent && receive(attempt, Handshake::Phase::challenge, now))
        commit_to(attempt, now);
      else if (attempt.stage == Stage::responded && receive(attempt, Handshake::Phase::accept, now))
        return std::move(attempt.handshake);
    }
  }
  // The port that accepts and stays silent may be another program's, while a firewall blocks the peer's.
  if (now >= deadline_ && has(Stage::hello_sent) && has(Stage::connecting) && !std::exchange(warned_, true))
    say(describe_failure() + " Still waiting, in case the peer is only stopped.");
  return std::nullopt;
}

bool Connector::has_failed(os::Nanoseconds now) const {
  if (has(Stage::hello_sent) || has(Stage::responded)) return false;
  return now >= deadline_ || !(has(Stage::due) || has(Stage::connecting));
}

void Connector::start(Attempt& attempt, os::Nanoseconds now) {
  os::Descriptor socket = os::start_connect(attempt.path);
  if (!socket) return fail_attempt(attempt, errno, now);
  attempt.handshake.emplace(std::move(socket), key_, self_, peer_.process);
  attempt.stage = Stage::connecting;
}

void Connector::send_hello(Attempt& attempt, os::Nanoseconds now) {
  const int socket = attempt.handshake->socket.get();
  if (const int error = os::connect_error(socket)) return fail_attempt(attempt, error, now);
  // The wait for the challenge has no time limit, so keep-alive probes must detect a lost host.
  const int seconds = static_cast<int>(settings_.tcp_host_timeout);
  os::keep_alive(socket, seconds);
  os::set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
  attempt.stage = Stage::hello_sent;
  if (!attempt.handshake->send(Handshake::Phase::hello)) fail_attempt(attempt, ECONNRESET, now);
}

bool Connector::receive(Attempt& attempt, Handshake::Phase phase, os::Nanoseconds now) {
  const Handshake::Result result = attempt.handshake->receive(phase);
  if (result == Handshake::Result::closed) fail_attempt(attempt, ECONNRESET, now);
  if (result == Handshake::Result::invalid) fail_attempt(attempt, wrong_program, now);
  return result == Handshake::Result::message;
}

void Connector::commit_to(Attempt& chosen, os::Nanoseconds now) {
  // The peer may have been stopped for long. If its own connection wins, that needs a full timeout to arrive.
  if (!std::exchange(reached_peer_, true)) deadline_ = now + settings_.tcp_connect_timeout * os::second;
  for (Attempt& other : attempts_) {
    if (&other == &chosen || !other.handshake) continue;
    other.handshake.reset();
    other.stage = Stage::due;
  }
  chosen.stage = Stage::responded;
  if (!chosen.handshake->send(Handshake::Phase::response)) fail_attempt(chosen, ECONNRESET, now);
}

void Connector::fail_attempt(Attempt& attempt, int error, os::Nanoseconds now) {
  const bool is_final = error == ECONNREFUSED || error == ENETUNREACH || error == EAFNOSUPPORT ||
                        error == EACCES || error == wrong_program;
  attempt.handshake.reset();
  attempt.error = error;
  attempt.stage = is_final ? Stage::failed : Stage::due;
  attempt.start_at = now + retry_pause;
  const auto is_untried = [](const Attempt& other) { return other.stage == Stage::due && other.error == 0; };
  const auto untried = std::ranges::find_if(attempts_, is_untried);
  if (untried != attempts_.end()) untried->start_at = now;
}

std::string Connector::outcome_of(const Attempt& attempt) const {
  if (attempt.stage == Stage::hello_sent) return "takes the connection but says nothing";
  switch (attempt.error) {
    case 0: return fmt::format("did not answer in {} s", settings_.tcp_connect_timeout);
    case ECONNREFUSED: return "refused the connection";
    case ECONNRESET: return "hung up, so it is another process or holds another secret";
    case wrong_program: return "belongs to another program";
    default: return fmt::format("cannot be reached ({})", errno_text(attempt.error));
  }
}

std::string Connector::describe_failure() const {
  std::string outcomes;
  for (const Attempt& attempt : attempts_)
    outcomes +=
        fmt::format("{}{} {}", outcomes.empty() ? "" : "; ", attempt.path.text(), outcome_of(attempt));
  const Attempt& best = attempts_.front();
  const char* advice =
      "A firewall is the likely cause, unless that host is down: set WEFT_PORTS to a range that is open "
      "between the hosts, or WEFT_IFACES to a network that they share.";
  if (best.error == EMFILE)
    advice = "Raise the limit on open files (ulimit -Hn).";
  else if (best.error == ECONNREFUSED && best.path.address == os::IpAddress::loopback())
    advice = "That rank has ended.";
  else if (best.error == ECONNREFUSED)
    advice = "That rank has ended, or a firewall rejects the port; WEFT_PORTS confines Weft to open ones.";
  return fmt::format("{}: {}. {}", cannot_connect(self_, peer_), outcomes, advice);
}

}  // namespace weft::tcp
