#include "node/doorbell.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"

namespace weft {
namespace {

constexpr socklen_t name_offset = offsetof(sockaddr_un, sun_path);
constexpr os::Nanoseconds first_sleep = 1 * os::millisecond;

os::Descriptor datagram_socket() {
  os::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) fail_system("cannot make the socket that wakes this rank");
  return socket;
}

bool send_ring(int socket, const Doorbell::Post& post) {
  sockaddr_un to{AF_UNIX, {}};
  const auto size = std::min<socklen_t>(post.name_size, sizeof post.name);
  std::memcpy(to.sun_path, post.name, size);
  const char ring = 0;
  return ::sendto(socket, &ring, 1, 0, reinterpret_cast<const sockaddr*>(&to), name_offset + size) == 1;
}

}  // namespace

int Doorbell::socket() {
  if (socket_) return socket_.get();
  socket_ = datagram_socket();
  sockaddr_un own{AF_UNIX, {}};
  socklen_t size = sizeof own;
  // Binding to no name makes the kernel pick a free abstract one: unix(7), "Autobind feature".
  if (::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&own), name_offset) != 0 ||
      ::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0)
    fail_system("cannot name the socket that wakes this rank");
  own_.name_size = std::min<socklen_t>(size - name_offset, sizeof own_.name);
  std::memcpy(own_.name, own.sun_path, own_.name_size);
  return socket_.get();
}

void Doorbell::ring(Post& post) {
  if (!post.asleep.exchange(0, std::memory_order_acquire)) return;
  // Unread rings count against the socket that sent them, and a few hundred sleepers can fill it.
  if (!send_ring(socket(), post) && errno == EAGAIN) send_ring(datagram_socket().get(), post);
}

void Doorbell::listen(Wakeup& wakeup) {
  wakeup.descriptors.push_back(socket());
  // The flag stays up until someone rings, so only a fresh one can have been missed.
  if (!own_.asleep.exchange(1)) wakeup.limit = std::min(wakeup.limit, first_sleep);
}

void Doorbell::silence() {
  char ring = 0;
  while (::recv(socket(), &ring, 1, 0) >= 0) continue;
}

}  // namespace weft
