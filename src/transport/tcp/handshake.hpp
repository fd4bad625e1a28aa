// The handshake by which both ends of a new connection prove that they hold the secret of the accepting
// process's job, without sending it. Each of the four messages is signed, names both processes and repeats
// the other side's fresh nonce, so none can be replayed on another connection.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/keyed_hash.hpp"
#include "os/descriptor.hpp"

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
  Handshake(os::Descriptor connected, const HashKey& key, const ProcessName& self, ProcessId peer = {});

  bool send(Phase phase);
  Result receive(Phase expected);

  // Valid once a message has been received.
  ProcessName peer() const;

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

  std::uint64_t sign(const Message& message) const;
  bool is_authentic(Phase expected) const;

  HashKey key_;
  Message own_, received_;
  std::size_t received_bytes_ = 0;
};

}  // namespace weft::tcp
