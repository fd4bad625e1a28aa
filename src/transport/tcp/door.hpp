// Takes incoming connections, and drops those that do not prove themselves. Nothing here waits, so a
// stray or silent connection delays nobody.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "transport/tcp/handshake.hpp"
#include "transport/tcp/watchlist.hpp"

namespace weft::tcp {

class Door {
 public:
  Door(std::vector<os::Descriptor> listeners, Introduction self, os::Nanoseconds timeout)
      : listeners_(std::move(listeners)), self_(std::move(self)), timeout_(timeout) {}

  // Until then, callers wait in the kernel's queue.
  void open(const HashKey& key) { key_ = key; }

  void watch(Watchlist& list) const;
  // The callers that have proved themselves and now wait for the welcome.
  std::vector<Handshake> advance(const Watchlist& list);

 private:
  struct Visitor {
    Handshake handshake;
    os::Nanoseconds deadline;  // for the hello
    bool challenged = false;
  };

  void accept_from(int listener, os::Nanoseconds now);
  // False when the visitor is done with.
  static bool interview(Visitor& visitor, std::vector<Handshake>& proven);
  void limit_strangers();

  std::vector<os::Descriptor> listeners_;
  Introduction self_;
  os::Nanoseconds timeout_;  // for how long accept() may lack descriptors or memory
  std::optional<HashKey> key_;
  std::list<Visitor> visitors_;  // oldest first
  os::Nanoseconds shut_until_ = 0;
  std::optional<os::Nanoseconds> failing_since_;
};

}  // namespace weft::tcp
