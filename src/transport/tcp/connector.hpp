// Makes one outgoing connection. The peer's addresses are tried in order, each starting a little after the
// one before and running beside it. The first at which the right process answers is kept.
//
// Only an address that does not answer at all times out. A port that accepts and then stays silent belongs to
// a process that is stopped or still starting, and is waited for.
#pragma once

#include "base/settings.hpp"
#include "os/ip_address.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/poll_set.hpp"

namespace weft::tcp {

struct ConnectTarget {
  ProcessName peer;
  HashKey key;
  std::vector<os::SocketAddress> paths;
};

// "rank 0 on node1 cannot connect to rank 1 on node2 over TCP"
std::string cannot_connect(const ProcessName& self, const ProcessName& peer);
// "rank 1 on node2", and its job if that is not the job of `self`.
std::string name_of(const ProcessName& process, const ProcessName& self);

class Connector {
 public:
  Connector(const ConnectTarget& target, const ProcessName& self, const Settings& settings,
            os::Nanoseconds now);

  void watch(PollSet& poll_set) const;
  // Moves every attempt on. Returns the connection once the peer has accepted it.
  std::optional<Handshake> advance(const PollSet& poll_set);

  // True once the handshake's response is sent: the peer may already be using this connection.
  bool is_committed() const { return has(Stage::responded); }
  bool has_failed(os::Nanoseconds now) const;
  // For the user: what happened at each address, and what to do about it.
  std::string describe_failure() const;

 private:
  enum class Stage : std::uint8_t { due, connecting, hello_sent, responded, failed };

  struct Attempt {
    os::SocketAddress path;
    os::Nanoseconds start_at = 0;
    Stage stage = Stage::due;
    std::optional<Handshake> handshake;
    int error = 0;  // the errno that ended the last try
  };

  bool has(Stage stage) const { return std::ranges::count(attempts_, stage, &Attempt::stage) > 0; }
  void start(Attempt& attempt, os::Nanoseconds now);
  void send_hello(Attempt& attempt, os::Nanoseconds now);
  bool receive(Attempt& attempt, Handshake::Phase phase, os::Nanoseconds now);
  void commit_to(Attempt& chosen, os::Nanoseconds now);
  void fail_attempt(Attempt& attempt, int error, os::Nanoseconds now);
  std::string outcome_of(const Attempt& attempt) const;

  ProcessName self_, peer_;
  HashKey key_;
  const Settings& settings_;
  os::Nanoseconds deadline_;
  std::vector<Attempt> attempts_;
  bool reached_peer_ = false;
  bool warned_ = false;
};

}  // namespace weft::tcp
