#include "transport/tcp/readers.hpp"

#include <sys/epoll.h>

namespace weft::tcp {

os::Descriptor make_epoll() {
  os::Descriptor epoll(::epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) fail_system("cannot make an epoll instance");
  return epoll;
}

void Readers::add(TcpLink& link) {
  epoll_event event{EPOLLIN, {&link}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, link.socket(), &event) != 0)
    fail_system("cannot watch the TCP connection to rank {}", link.peer.rank);
  ++watched_;
}

void Readers::remove(int socket) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  --watched_;
}

bool Readers::read(Sink& sink) {
  const TcpLink::Received received = hot_ ? hot_->receive(sink) : TcpLink::Received::nothing;
  if (received == TcpLink::Received::end) hot_ = nullptr;
  if (received == TcpLink::Received::something) candidate_streak_ = 0;
  return (watched_ > 0 && read_watched(sink)) || received != TcpLink::Received::nothing;
}

bool Readers::read_watched(Sink& sink) {
  epoll_event events[64];
  const int count = ::epoll_wait(epoll_.get(), events, std::size(events), 0);
  for (int i = 0; i < count; ++i) {
    TcpLink& link = *static_cast<TcpLink*>(events[i].data.ptr);
    const int socket = link.socket();
    if (link.receive(sink) == TcpLink::Received::end)
      remove(socket);
    else
      note_read(link);
  }
  return count > 0;
}

void Readers::note_read(TcpLink& link) {
  constexpr int streak_to_win = 8;
  if (std::exchange(candidate_, &link) != &link) candidate_streak_ = 0;
  if (++candidate_streak_ < streak_to_win) return;
  remove(link.socket());
  if (TcpLink* previous = std::exchange(hot_, &link)) add(*previous);
}

void Readers::add_to(Wakeup& wakeup) const {
  if (hot_) wakeup.descriptors.push_back(hot_->socket());
  if (watched_ > 0) wakeup.descriptors.push_back(epoll_.get());
}

}  // namespace weft::tcp
