// Finds the connections that have something to read.
//
// A link that alone has delivered the last few reads is "hot": it is read directly and kept out of epoll.
// That saves a system call for each of its messages, and the kernel's wake-up work as each arrives.
#pragma once

#include "transport/tcp/link.hpp"

namespace weft::tcp {

os::Descriptor make_epoll();

class Readers {
 public:
  void add(TcpLink& link);
  bool empty() const { return !hot_ && watched_ == 0; }
  bool read(Sink& sink);
  void add_to(Wakeup& wakeup) const;

 private:
  bool read_watched(Sink& sink);
  void remove(int socket);
  void note_read(TcpLink& link);

  os::Descriptor epoll_ = make_epoll();
  int watched_ = 0;
  TcpLink* hot_ = nullptr;
  TcpLink* candidate_ = nullptr;
  int candidate_streak_ = 0;
};

}  // namespace weft::tcp
