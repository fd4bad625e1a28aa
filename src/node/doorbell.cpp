#include "node/doorbell.hpp"

#include <linux/futex.h>
#include <sys/stat.h>

#include <cerrno>

#include "os/thread.hpp"

namespace weft {
namespace {

// For a sleep in which the rank may miss a wake-up.
constexpr os::Nanoseconds short_sleep = 1 * os::millisecond;

// Without /proc, each rank counts as having a namespace of its own.
std::uint64_t own_network_namespace(int own_index) {
  struct stat facts {};
  return ::stat("/proc/thread-self/ns/net", &facts) == 0 ? facts.st_ino : UINT64_MAX - own_index;
}

os::Descriptor datagram_socket() {
  return os::Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool send_wakeup(const os::Descriptor& socket, const Doorbell::Record& sleeper) {
  const auto send_from = [&](const os::Descriptor& from) {
    const auto* to = reinterpret_cast<const sockaddr*>(&sleeper.address);
    return TEMP_FAILURE_RETRY(::sendto(from.get(), "", 1, 0, to, sleeper.address_size)) == 1;
  };
  // Unread datagrams count against the socket that sent them, and a few hundred sleepers can fill its buffer.
  return send_from(socket) || (errno == EAGAIN && send_from(datagram_socket()));
}

void wake_relay(Doorbell::Record& sleeper) {
  sleeper.relayed_wakeups.fetch_add(1);
  ::syscall(SYS_futex, &sleeper.relayed_wakeups, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace

class Doorbell::Relay : NonMovable {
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
      const std::uint32_t wakeups = own_.relayed_wakeups.load();
      if (is_stopping_) return;
      if (std::exchange(passed_on, wakeups) != wakeups) send_wakeup(socket, own_);
      ::syscall(SYS_futex, &own_.relayed_wakeups, FUTEX_WAIT, wakeups, nullptr, nullptr, 0);
    }
  }

  Record& own_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

Doorbell::Doorbell(std::span<Record> records, int own_index, const os::Scheduler& clock)
    : records_(records), own_(records[own_index]), clock_(clock) {
  own_.network_namespace = own_network_namespace(own_index);
}

Doorbell::~Doorbell() = default;

bool Doorbell::open_socket() {
  if (socket_) return true;
  os::Descriptor socket = datagram_socket();
  auto* address = reinterpret_cast<sockaddr*>(&own_.address);
  own_.address.sun_family = AF_UNIX;
  own_.address_size = sizeof own_.address;
  // Binding to no name makes the kernel pick a free abstract one: unix(7), "Autobind feature".
  if (!socket || ::bind(socket.get(), address, sizeof(sa_family_t)) != 0 ||
      ::getsockname(socket.get(), address, &own_.address_size) != 0)
    return false;
  socket_ = std::move(socket);
  return true;
}

void Doorbell::ring(Record& sleeper, bool is_quiet) {
  if (is_quiet && sleeper.asleep.load(std::memory_order_relaxed) == progress_thread) return;
  if (sleeper.asleep.exchange(nobody, std::memory_order_acq_rel) == nobody) return;
  // In another namespace, the sleeper's name could belong to some other socket.
  const bool is_reachable = sleeper.network_namespace == own_.network_namespace;
  if (!is_reachable || !open_socket() || !send_wakeup(socket_, sleeper)) wake_relay(sleeper);
}

// True if a rank is in another network namespace, or has used the futex because it had no socket.
bool Doorbell::needs_relay() {
  for (; known_reachable_ < records_.size(); ++known_reachable_) {
    const std::uint64_t theirs = records_[known_reachable_].network_namespace;
    if (theirs == 0) break;
    if (theirs != own_.network_namespace) return true;
  }
  return own_.relayed_wakeups.load(std::memory_order_relaxed) != 0;
}

void Doorbell::stop_relay() { relay_.reset(); }

bool Doorbell::start_relay() try {
  relay_ = std::make_unique<Relay>(own_, socket_);
  return true;
} catch (const std::exception&) {
  return false;
}

void Doorbell::listen(Wakeup& wakeup) {
  if (!open_socket() || (!relay_ && needs_relay() && !start_relay()))
    return wakeup.sleep_at_most(short_sleep);
  // A rank that has yet to start may turn out to need the relay. The limit grows with the node's ranks, so
  // that together they do not slow its start.
  if (!relay_ && known_reachable_ < records_.size()) wakeup.sleep_at_most(short_sleep * std::ssize(records_));
  wakeup.descriptors.push_back(socket_.get());
  // The flag stays up until someone rings, so only a freshly raised one can have been missed. The call that
  // raised it may have found work and not slept.
  const Sleeper sleeper = wakeup.is_for_progress_thread ? progress_thread : program;
  const bool is_fresh = own_.asleep.exchange(sleeper) != sleeper;
  const os::Nanoseconds now = clock_.timestamp();
  if (is_fresh) raised_at_ = now;
  if (now - raised_at_ < short_sleep) wakeup.sleep_at_most(short_sleep);
}

void Doorbell::drain() {
  char byte = 0;
  while (socket_ && ::recv(socket_.get(), &byte, 1, 0) >= 0) continue;
}

}  // namespace weft
