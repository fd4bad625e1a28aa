// Sets a socket's SO_RCVLOWAT, for two effects that a high mark has in Linux.
//
// It makes the receive buffer grow. The kernel's own tuning is slow, and stops at what a round trip needs,
// but with space for a whole payload its sender never waits for an ACK. SO_RCVBUF has a far lower limit.
//
// Below the mark, data is acknowledged as it arrives, and not in the read that a receive waits for. That pays
// only if payloads come before they are read. And nobody is woken then, so a watched socket's mark is 1.
#pragma once

#include <sys/socket.h>

#include "os/socket.hpp"

namespace weft::tcp {

class LowWaterMark {
 public:
  // Whether epoll or a sleeping thread waits for the socket to become readable.
  void set_watched(int socket, bool is_watched) {
    is_watched_ = is_watched;
    set(socket, is_watched || !comes_early_ ? 1 : window_);
  }
  void begin_payload(int socket, Size size) {
    const int window = static_cast<int>(std::min(2 * size, 8 * MiB));
    if (window <= window_) return;
    set(socket, window_ = window);
    set_watched(socket, is_watched_);
  }
  void note_short_read() { has_caught_up_ = true; }
  // A zero-copy payload is not eager: its receiver has asked for it.
  void end_payload(int socket, bool is_eager) {
    comes_early_ = !std::exchange(has_caught_up_, false) && is_eager;
    set_watched(socket, is_watched_);
  }

 private:
  void set(int socket, int mark) {
    if (std::exchange(mark_, mark) != mark) os::set_option(socket, SOL_SOCKET, SO_RCVLOWAT, mark);
  }

  int mark_ = 1, window_ = 1;
  bool is_watched_ = true, comes_early_ = false, has_caught_up_ = false;
};

}  // namespace weft::tcp
