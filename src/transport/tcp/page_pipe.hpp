// Gives a socket the pages of a large payload, through a pipe, instead of a copy of them.
//
// The kernel may read those pages until the receiver has taken the last byte, so the send completes only at
// the receiver's ack. A transport has one pipe, because a user's pipes share a small quota; a link that finds
// it in use copies as usual.
#pragma once

#include <atomic>
#include <optional>

#include "base/types.hpp"
#include "os/descriptor.hpp"

namespace weft::tcp {

class PagePipe : NonMovable {
 public:
  // True if the pipe was free. Only the thread that got true may call release() and send().
  bool claim();
  void release();

  // Returns what send(2) would; `bytes` is always the unsent rest of one payload. Nothing if these pages
  // cannot be spliced, and the rest must be copied.
  std::optional<Size> send(int socket, Bytes bytes);

 private:
  bool open();

  std::atomic<bool> is_claimed_ = false;
  os::Descriptor in_, out_;
  Size held_ = 0;  // how many bytes of the payload are in the pipe
};

}  // namespace weft::tcp
