#include "transport/tcp/handshake.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "os/random.hpp"

namespace weft::tcp {

Handshake::Handshake(os::Descriptor connected, const HashKey& key, const Introduction& self, ProcessId peer)
    : socket(std::move(connected)), key_(key) {
  own_.from = self.process;
  own_.to = peer;
  std::memcpy(&own_.nonce, os::random_bytes(sizeof own_.nonce).data(), sizeof own_.nonce);
  self.host.copy(own_.host.data(), own_.host.size());
}

// A greeting always fits the empty buffer of a new socket.
bool Handshake::say(Step step) {
  own_.step = step;
  own_.signature = sign(own_);
  return TEMP_FAILURE_RETRY(::send(socket.get(), &own_, sizeof own_, MSG_NOSIGNAL)) == sizeof own_;
}

Handshake::Heard Handshake::hear(Step expected) {
  const MutableBytes rest = mutable_bytes_at(&heard_, sizeof heard_).subspan(heard_bytes_);
  const auto count = TEMP_FAILURE_RETRY(::recv(socket.get(), rest.data(), rest.size(), 0));
  if (count <= 0) return count < 0 && errno == EAGAIN ? Heard::nothing_yet : Heard::hang_up;
  // The magic starts out right, so the first wrong byte gives a stray away.
  if (heard_.magic != protocol) return Heard::nonsense;
  heard_bytes_ = (heard_bytes_ + count) % sizeof heard_;
  if (heard_bytes_ != 0) return Heard::nothing_yet;
  if (!is_genuine(expected)) return Heard::nonsense;
  own_.to = heard_.from;
  own_.echo = heard_.nonce;
  return Heard::greeting;
}

Introduction Handshake::peer() const {
  return {heard_.from, {heard_.host.data(), ::strnlen(heard_.host.data(), heard_.host.size())}};
}

std::uint64_t Handshake::sign(const Greeting& greeting) const {
  return keyed_hash(key_, bytes_of(greeting).first(sizeof greeting - sizeof greeting.signature));
}

bool Handshake::is_genuine(Step expected) const {
  if (heard_.signature != sign(heard_) || heard_.step != expected || heard_.to != own_.from) return false;
  return expected == Step::hello || (heard_.from == own_.to && heard_.echo == own_.nonce);
}

}  // namespace weft::tcp
