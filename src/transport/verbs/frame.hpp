// The wire format of a message, on a queue pair or over the control connection.
#pragma once

#include <cstdint>
#include <vector>

#include "transport/transport.hpp"

namespace weft::verbs {

// The payload follows. A frame that ends before `header` only returns credit.
struct FrameHead {
  std::uint32_t sequence;  // numbers the messages of the link, whichever rail they take
  std::uint32_t consumed;  // the sender's CreditWindow::report() for this queue pair
  Header header;
};

inline constexpr Size head_size = sizeof(FrameHead);
inline constexpr Size credit_frame_size = offsetof(FrameHead, header);

using FrameCopy = std::vector<std::byte>;

}  // namespace weft::verbs
