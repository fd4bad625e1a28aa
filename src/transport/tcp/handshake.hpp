// The handshake by which both ends of a new connection prove that they hold the secret of the accepting
// process's job, without sending it. Each of the four messages is signed, names both processes and repeats
// the other side's fresh nonce, so none can be replayed on another connection.
#pragma once

#include <sys/socket.h>

#include <cstring>

#include "base/keyed_hash.hpp"
#include "os/descriptor.hpp"
#include "os/random.hpp"

namespace weft::tcp {

struct ProcessName {
  ProcessId process;
  std::string host;
};

class Handshake {
 public:
  enum class Phase : std::uint64_t {
    hello = 1,  // from the connecting side, at every address that connects
    challenge,  // from the accepting side
    response,   // from the connecting side, at the one address that it has chosen
    accept,     // from the accepting side, unless its own outgoing connection wins
  };

  enum class Result : std::uint8_t { incomplete, message, closed, invalid };

  // The accepting side learns `peer` from the hello.
  Handshake(os::Descriptor connected, const HashKey& key, const ProcessName& self, ProcessId peer = {})
      : socket(std::move(connected)), key_(key) {
    own_.from = self.process;
    own_.to = peer;
    std::memcpy(&own_.nonce, os::random_bytes(sizeof own_.nonce).data(), sizeof own_.nonce);
    self.host.copy(own_.host.data(), own_.host.size());
  }

  // The send is never short, since a handshake message fits the empty buffer of a new socket.
  bool send(Phase phase) {
    own_.phase = phase;
    own_.signature = sign(own_);
    return TEMP_FAILURE_RETRY(::send(socket.get(), &own_, sizeof own_, MSG_NOSIGNAL)) == sizeof own_;
  }

  Result receive(Phase expected) {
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

  // Valid once a message has been received.
  ProcessName peer() const {
    return {received_.from, {received_.host.data(), ::strnlen(received_.host.data(), received_.host.size())}};
  }

  os::Descriptor socket;

 private:
  static constexpr std::array<char, 8> protocol{'w', 'e', 'f', 't', '/', 't', '0', '1'};

  struct Message {
    std::array<char, 8> magic = protocol;
    Phase phase{};
    ProcessId from, to;
    std::uint64_t nonce = 0, echo = 0;
    std::array<char, 72> host{};
    std::uint64_t signature = 0;
  };

  std::uint64_t sign(const Message& message) const {
    return keyed_hash(key_, bytes_of(message).first(sizeof message - sizeof message.signature));
  }

  bool is_authentic(Phase expected) const {
    if (received_.signature != sign(received_) || received_.phase != expected || received_.to != own_.from)
      return false;
    return expected == Phase::hello || (received_.from == own_.to && received_.echo == own_.nonce);
  }

  HashKey key_;
  Message own_, received_;
  std::size_t received_bytes_ = 0;
};

}  // namespace weft::tcp
