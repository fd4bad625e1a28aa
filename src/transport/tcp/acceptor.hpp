// Accepts incoming connections, and drops those that fail the handshake. Nothing here blocks, so a stray or
// silent connection delays nobody.
#pragma once

#include <list>

#include "os/socket.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/poll_set.hpp"

namespace weft::tcp {

class Acceptor {
 public:
  Acceptor(std::vector<os::Descriptor> listeners, ProcessName self, os::Nanoseconds timeout)
      : listeners_(std::move(listeners)), self_(std::move(self)), timeout_(timeout) {}

  // Starts accepting. Until then, connections wait in the kernel's backlog.
  void start(const HashKey& key) { key_ = key; }

  void watch(PollSet& poll_set) const {
    if (poll_set.now() < paused_until_)
      poll_set.wake_by(paused_until_);
    else if (key_)
      for (const os::Descriptor& listener : listeners_) poll_set.add(listener.get(), POLLIN);
    for (const Incoming& incoming : incoming_) {
      poll_set.add(incoming.handshake.socket.get(), POLLIN);
      if (!incoming.challenged) poll_set.wake_by(incoming.deadline);
    }
  }

  // Returns the connections whose peer has proved itself and waits for Phase::accept.
  std::vector<Handshake> advance(const PollSet& poll_set) {
    std::vector<Handshake> proven;
    incoming_.remove_if([&](Incoming& incoming) {
      if (poll_set.is_ready(incoming.handshake.socket.get()) && !continue_handshake(incoming, proven))
        return true;
      return !incoming.challenged && poll_set.now() >= incoming.deadline;
    });
    limit_unproven();
    for (const os::Descriptor& listener : listeners_)
      if (poll_set.is_ready(listener.get())) accept_from(listener.get(), poll_set.now());
    return proven;
  }

 private:
  // A real peer that is dropped for either limit connects again.
  static constexpr os::Nanoseconds hello_timeout = 2 * os::second;
  static constexpr int most_unproven = 128;

  struct Incoming {
    Handshake handshake;
    os::Nanoseconds deadline;  // for the hello
    bool challenged = false;
  };

  void accept_from(int listener, os::Nanoseconds now) {
    for (int taken = 0; taken < most_unproven / 2; ++taken) {
      os::Descriptor socket = os::accept_connection(listener);
      if (socket) {
        failing_since_.reset();
        incoming_.push_back({Handshake(std::move(socket), *key_, self_), now + hello_timeout});
        continue;
      }
      if (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS) return;
      // accept() fails in this way even if nobody waits, so only the first try after a poll counts.
      if (taken > 0) return;
      paused_until_ = now + 100 * os::millisecond;
      if (!failing_since_) failing_since_ = now;
      if (now - *failing_since_ >= timeout_)
        fail(ErrorClass::other, "cannot accept a connection: {}; raise the limit (ulimit -Hn)",
             errno_text(errno));
      return;
    }
  }

  // Reads and answers the next handshake message. False once `incoming` is dropped or moved to `proven`.
  static bool continue_handshake(Incoming& incoming, std::vector<Handshake>& proven) {
    const auto result = incoming.handshake.receive(incoming.challenged ? Handshake::Phase::response
                                                                       : Handshake::Phase::hello);
    if (result != Handshake::Result::message) return result == Handshake::Result::incomplete;
    if (!std::exchange(incoming.challenged, true))
      return incoming.handshake.send(Handshake::Phase::challenge);
    proven.push_back(std::move(incoming.handshake));
    return false;
  }

  void limit_unproven() {
    const auto is_unproven = [](const Incoming& incoming) { return !incoming.challenged; };
    auto excess = std::count_if(incoming_.begin(), incoming_.end(), is_unproven) - most_unproven;
    incoming_.remove_if([&](const Incoming& incoming) { return is_unproven(incoming) && excess-- > 0; });
  }

  std::vector<os::Descriptor> listeners_;
  ProcessName self_;
  os::Nanoseconds timeout_;  // for how long accept() may lack descriptors or memory
  std::optional<HashKey> key_;
  std::list<Incoming> incoming_;  // oldest first
  os::Nanoseconds paused_until_ = 0;
  std::optional<os::Nanoseconds> failing_since_;
};

}  // namespace weft::tcp
