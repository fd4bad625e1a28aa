// The wire format after the handshake: a sequence of frames, each followed by its payload.
#pragma once

#include <cstdint>

#include "transport/transport.hpp"

namespace weft::tcp {

inline constexpr Limits link_limits{
    .eager = 64 * KiB, .message = 128 * KiB, .zero_copy = 16 * MiB, .prefix = 512 * KiB};

struct Frame {
  enum class Kind : std::uint32_t {
    message = 1,
    zero_copy,  // a message of any size whose payload the sender has not copied
    closing,    // the sender may exit; until its next message, the end of the stream is no failure
    ack,        // a frame with needs_ack() has been read out of the socket
  };

  Kind kind{};
  std::uint32_t size = 0;
  Header header;

  // Such a payload may be spliced, so the kernel reads the sender's pages until the ack: see page_pipe.hpp.
  bool needs_ack() const { return kind == Kind::zero_copy && size >= 1 * MiB; }

  bool is_valid() const {
    switch (kind) {
      case Kind::message: return size <= link_limits.message;
      case Kind::zero_copy: return size <= link_limits.zero_copy;
      case Kind::closing:
      case Kind::ack: return size == 0;
    }
    return false;
  }
};

static_assert(sizeof(Frame) == 32);

}  // namespace weft::tcp
