#include "transport/tcp/door.hpp"

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "os/socket.hpp"

namespace weft::tcp {
namespace {

// A true caller that is dropped for either limit calls again.
constexpr os::Nanoseconds hello_limit = 2 * os::second;
constexpr int most_strangers = 128;

}  // namespace

void Door::watch(Watchlist& list) const {
  if (list.now() < shut_until_)
    list.wake_by(shut_until_);
  else if (key_)
    for (const os::Descriptor& listener : listeners_) list.add(listener.get(), POLLIN);
  for (const Visitor& visitor : visitors_) {
    list.add(visitor.handshake.socket.get(), POLLIN);
    if (!visitor.challenged) list.wake_by(visitor.deadline);
  }
}

std::vector<Handshake> Door::advance(const Watchlist& list) {
  std::vector<Handshake> proven;
  visitors_.remove_if([&](Visitor& visitor) {
    if (list.is_ready(visitor.handshake.socket.get()) && !interview(visitor, proven)) return true;
    return !visitor.challenged && list.now() >= visitor.deadline;
  });
  limit_strangers();
  for (const os::Descriptor& listener : listeners_)
    if (list.is_ready(listener.get())) accept_from(listener.get(), list.now());
  return proven;
}

void Door::accept_from(int listener, os::Nanoseconds now) {
  for (int taken = 0; taken < most_strangers / 2; ++taken) {
    os::Descriptor socket = os::accept_connection(listener);
    if (socket) {
      failing_since_.reset();
      visitors_.push_back({Handshake(std::move(socket), *key_, self_), now + hello_limit});
      continue;
    }
    if (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS) return;
    // accept() fails in this way even if nobody waits, so only the first try of a round counts.
    if (taken > 0) return;
    shut_until_ = now + 100 * os::millisecond;
    if (!failing_since_) failing_since_ = now;
    if (now - *failing_since_ >= timeout_)
      fail(ErrorClass::other, "cannot accept a connection: {}; raise the limit (ulimit -Hn)",
           errno_text(errno));
    return;
  }
}

bool Door::interview(Visitor& visitor, std::vector<Handshake>& proven) {
  const auto heard =
      visitor.handshake.hear(visitor.challenged ? Handshake::Step::answer : Handshake::Step::hello);
  if (heard != Handshake::Heard::greeting) return heard == Handshake::Heard::nothing_yet;
  if (!std::exchange(visitor.challenged, true)) return visitor.handshake.say(Handshake::Step::challenge);
  proven.push_back(std::move(visitor.handshake));
  return false;
}

void Door::limit_strangers() {
  const auto is_stranger = [](const Visitor& visitor) { return !visitor.challenged; };
  auto excess = std::count_if(visitors_.begin(), visitors_.end(), is_stranger) - most_strangers;
  visitors_.remove_if([&](const Visitor& visitor) { return is_stranger(visitor) && excess-- > 0; });
}

}  // namespace weft::tcp
