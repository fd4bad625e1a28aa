#include "transport/tcp/handshake.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "os/random.hpp"

namespace weft::tcp {

Handshake::Handshake(os::Descriptor connected, const HashKey& key, const ProcessName& self, ProcessId peer)
    : socket(std::move(connected)), key_(key) {
  own_.from = self.process;
  own_.to = peer;
  std::memcpy(&own_.nonce, os::random_bytes(sizeof own_.nonce).data(), sizeof own_.nonce);
  self.host.copy(own_.host.data(), own_.host.size());
}

// The send is never short, since a handshake message fits the empty buffer of a new socket.
bool Handshake::send(Phase phase) {
  own_.phase = phase;
  own_.signature = sign(own_);
  return TEMP_FAILURE_RETRY(::send(socket.get(), &own_, sizeof own_, MSG_NOSIGNAL)) == sizeof own_;
}

Handshake::Result Handshake::receive(Phase expected) {
  const MutableBytes rest = mutable_bytes_at(&received_, sizeof received_).subspan(received_bytes_);
  const auto count = TEMP_FAILURE_RETRY(::recv(socket.get(), rest.data(), rest.size(), 0));
  if (count <= 0) return count < 0 && errno == EAGAIN ? Result::incomplete : Result::closed;
  // `received_.magic` starts out correct, so a stray connection fails at its first wrong byte.
  if (received_.magic != protocol) return Result::invalid;
  received_bytes_ = (received_bytes_ + count) % sizeof received_;
  if (received_bytes_ != 0) return Result::incomplete;
  if (!is_authentic(expected)) return Result::invalid;
  own_.to = received_.from;
  own_.echo = received_.nonce;
  return Result::message;
}

ProcessName Handshake::peer() const {
  return {received_.from, {received_.host.data(), ::strnlen(received_.host.data(), received_.host.size())}};
}

std::uint64_t Handshake::sign(const Message& message) const {
  return keyed_hash(key_, bytes_of(message).first(sizeof message - sizeof message.signature));
}

bool Handshake::is_authentic(Phase expected) const {
  if (received_.signature != sign(received_) || received_.phase != expected || received_.to != own_.from)
    return false;
  return expected == Phase::hello || (received_.from == own_.to && received_.echo == own_.nonce);
}

}  // namespace weft::tcp
