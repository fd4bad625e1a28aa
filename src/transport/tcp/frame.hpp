// What a connection carries once both ends have been admitted: frames, each followed by its payload.
#pragma once

#include <cstdint>

#include "transport/transport.hpp"

namespace weft::tcp {

inline constexpr Limits link_limits{.eager = 64 * KiB, .message = 128 * KiB, .zero_copy = 16 * MiB};

struct Frame {
  enum class Kind : std::uint32_t {
    message = 1,
    lent,     // the receiver is asked where the payload should land
    goodbye,  // until the next message, the end of the stream is no failure
    receipt,  // a frame that needs one has been taken out of the socket
  };

  Kind kind{};
  std::uint32_t size = 0;
  Header header;

  // Such a payload may be sent by its pages: see page_pipe.hpp.
  bool needs_receipt() const { return kind == Kind::lent && size >= 1 * MiB; }

  bool is_valid() const {
    switch (kind) {
      case Kind::message: return size <= link_limits.message;
      case Kind::lent: return size <= link_limits.zero_copy;
      case Kind::goodbye:
      case Kind::receipt: return size == 0;
    }
    return false;
  }
};

static_assert(sizeof(Frame) == 32);

}  // namespace weft::tcp
