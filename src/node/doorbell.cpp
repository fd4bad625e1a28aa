#include "node/doorbell.hpp"

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>

#include "os/thread.hpp"

namespace weft {
namespace {

constexpr socklen_t name_offset = offsetof(sockaddr_un, sun_path);
// For a sleep from which a ring may fail to wake the rank.
constexpr os::Nanoseconds short_sleep = 1 * os::millisecond;

// Without /proc, each rank counts as having a namespace of its own.
std::uint64_t own_network_namespace(int own_index) {
  struct stat facts {};
  return ::stat("/proc/thread-self/ns/net", &facts) == 0 ? facts.st_ino : UINT64_MAX - own_index;
}

os::Descriptor datagram_socket() {
  return os::Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool send_ring(const os::Descriptor& socket, const Doorbell::Record& sleeper) {
  sockaddr_un to{AF_UNIX, {}};
  const auto size = std::min<socklen_t>(sleeper.name_size, sizeof sleeper.name);
  std::memcpy(to.sun_path, sleeper.name, size);
  const char ring = 0;
  while (::sendto(socket.get(), &ring, 1, 0, reinterpret_cast<const sockaddr*>(&to), name_offset + size) != 1)
    if (errno != EINTR) return false;
  return true;
}

// Unread rings count against the socket that sent them, and a few hundred sleepers can fill its buffer.
bool send_ring_with_retry(const os::Descriptor& socket, const Doorbell::Record& sleeper) {
  return send_ring(socket, sleeper) || (errno == EAGAIN && send_ring(datagram_socket(), sleeper));
}

void wake_relay(Doorbell::Record& sleeper) {
  sleeper.relayed_rings.fetch_add(1);
  ::syscall(SYS_futex, &sleeper.relayed_rings, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace

class Doorbell::Relay : Pinned {
 public:
  Relay(Record& own, const os::Descriptor& socket)
      : own_(own), thread_(os::start_background_thread("doorbell", [this, &socket] { run(socket); })) {}

  ~Relay() {
    is_stopping_ = true;
    wake_relay(own_);
    thread_.join();
  }

 private:
  void run(const os::Descriptor& socket) const {
    for (std::uint32_t passed_on = 0;;) {
      const std::uint32_t rings = own_.relayed_rings.load();
      if (is_stopping_) return;
      if (std::exchange(passed_on, rings) != rings) send_ring_with_retry(socket, own_);
      ::syscall(SYS_futex, &own_.relayed_rings, FUTEX_WAIT, rings, nullptr, nullptr, 0);
    }
  }

  Record& own_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

Doorbell::Doorbell(std::span<Record> records, int own_index) : records_(records), own_(records[own_index]) {
  own_.network_namespace = own_network_namespace(own_index);
}

Doorbell::~Doorbell() = default;

bool Doorbell::open_socket() {
  if (socket_) return true;
  os::Descriptor socket = datagram_socket();
  sockaddr_un own{AF_UNIX, {}};
  socklen_t size = sizeof own;
  // Binding to no name makes the kernel pick a free abstract one: unix(7), "Autobind feature".
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&own), name_offset) != 0 ||
      ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0)
    return false;
  own_.name_size = std::min<socklen_t>(size - name_offset, sizeof own_.name);
  std::memcpy(own_.name, own.sun_path, own_.name_size);
  socket_ = std::move(socket);
  return true;
}

void Doorbell::ring(Record& sleeper) {
  if (!sleeper.asleep.exchange(0, std::memory_order_acquire)) return;
  // In another namespace, the sleeper's name could belong to some other socket.
  const bool is_near = sleeper.network_namespace == own_.network_namespace;
  if (!is_near || !open_socket() || !send_ring_with_retry(socket_, sleeper)) wake_relay(sleeper);
}

// True if a rank is in another network namespace, or has used the futex because it had no socket.
bool Doorbell::needs_relay() {
  for (; known_near_ < records_.size(); ++known_near_) {
    const std::uint64_t theirs = records_[known_near_].network_namespace;
    if (theirs == 0) break;
    if (theirs != own_.network_namespace) return true;
  }
  return own_.relayed_rings.load(std::memory_order_relaxed) != 0;
}

void Doorbell::stop_relay() { relay_.reset(); }

bool Doorbell::start_relay() try {
  relay_ = std::make_unique<Relay>(own_, socket_);
  return true;
} catch (const std::exception&) {
  return false;
}

void Doorbell::listen(Wakeup& wakeup) {
  const auto sleep_at_most = [&](os::Nanoseconds limit) { wakeup.limit = std::min(wakeup.limit, limit); };
  if (!open_socket() || (!relay_ && needs_relay() && !start_relay())) return sleep_at_most(short_sleep);
  // A rank that has yet to start may turn out to need the relay. The limit grows with the node's ranks, so
  // that together they do not slow its start.
  if (!relay_ && known_near_ < records_.size()) sleep_at_most(short_sleep * std::ssize(records_));
  wakeup.descriptors.push_back(socket_.get());
  // The flag stays up until someone rings, so only a freshly raised one can have been missed.
  if (!own_.asleep.exchange(1)) sleep_at_most(short_sleep);
}

void Doorbell::drain() {
  char ring = 0;
  while (socket_ && ::recv(socket_.get(), &ring, 1, 0) >= 0) continue;
}

}  // namespace weft
