// Accepts incoming connections, and drops those that fail the handshake. Nothing here blocks, so a stray or
// silent connection delays nobody.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "transport/tcp/handshake.hpp"
#include "transport/tcp/poll_set.hpp"

namespace weft::tcp {

class Acceptor {
 public:
  Acceptor(std::vector<os::Descriptor> listeners, ProcessName self, os::Nanoseconds timeout)
      : listeners_(std::move(listeners)), self_(std::move(self)), timeout_(timeout) {}

  // Starts accepting. Until then, connections wait in the kernel's backlog.
  void start(const HashKey& key) { key_ = key; }

  void watch(PollSet& poll_set) const;
  // Returns the connections whose peer has proved itself and waits for Phase::accept.
  std::vector<Handshake> advance(const PollSet& poll_set);

 private:
  struct Incoming {
    Handshake handshake;
    os::Nanoseconds deadline;  // for the hello
    bool challenged = false;
  };

  void accept_from(int listener, os::Nanoseconds now);
  // Reads and answers the next handshake message. False once `incoming` is dropped or moved to `proven`.
  static bool continue_handshake(Incoming& incoming, std::vector<Handshake>& proven);
  void limit_unproven();

  std::vector<os::Descriptor> listeners_;
  ProcessName self_;
  os::Nanoseconds timeout_;  // for how long accept() may lack descriptors or memory
  std::optional<HashKey> key_;
  std::list<Incoming> incoming_;  // oldest first
  os::Nanoseconds paused_until_ = 0;
  std::optional<os::Nanoseconds> failing_since_;
};

}  // namespace weft::tcp
