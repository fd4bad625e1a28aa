// The cables: a stream socket from each process to each that it sends to, and the thread that reads them.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <utility>

#include "double.hpp"
#include "os/thread.hpp"

namespace verbs_double {
namespace {

constexpr int last_node = 0xbfff / port_count - 1;  // for the highest unicast LID

struct Cable {
  int socket = -1;
  std::string bytes;
  std::size_t used = 0;  // of `bytes`: sent already, or parsed already
};

struct Wire {
  int listener = -1;
  int alarm = -1;
  std::map<int, Cable> outgoing;  // by node; guarded by the adapter's mutex
  std::vector<Cable> incoming;    // the thread's alone
};

Wire& wire() {
  static Wire* const only = new Wire;
  return *only;
}

// Names in the abstract namespace, which leave nothing behind.
bool at_node(int (*call)(int, const sockaddr*, socklen_t), int socket, int node) {
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft-verbs-double-%d", node);
  return call(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

void flush(Cable& cable) {
  while (cable.used < cable.bytes.size()) {
    const ssize_t sent = send(cable.socket, cable.bytes.data() + cable.used, cable.bytes.size() - cable.used,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return;
    cable.used += sent;
  }
  cable.bytes.clear();
  cable.used = 0;
}

void parse(Cable& cable) {
  const Lock lock(adapter().mutex);
  for (Packet packet; cable.bytes.size() - cable.used >= sizeof packet;) {
    std::memcpy(&packet, cable.bytes.data() + cable.used, sizeof packet);
    if (cable.bytes.size() - cable.used < sizeof packet + packet.payload_size) break;
    on_arrival({packet, cable.bytes.substr(cable.used + sizeof packet, packet.payload_size)});
    cable.used += sizeof packet + packet.payload_size;
  }
  cable.bytes.erase(0, std::exchange(cable.used, 0));
}

// False once the other end has closed.
bool drain(Cable& cable) {
  for (std::array<char, 128 * 1024> chunk;;) {
    const ssize_t got = recv(cable.socket, chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    cable.bytes.append(chunk.data(), got);
    parse(cable);
    if (got < std::ssize(chunk)) return true;
  }
}

std::vector<pollfd> wait_for_cables() {
  std::vector<pollfd> watched{{wire().listener, POLLIN, 0}, {wire().alarm, POLLIN, 0}};
  for (const Cable& cable : wire().incoming) watched.push_back({cable.socket, POLLIN, 0});
  {
    const Lock lock(adapter().mutex);
    for (const auto& [node, cable] : wire().outgoing)
      watched.push_back({cable.socket, static_cast<short>(cable.bytes.empty() ? 0 : POLLOUT), 0});
  }
  poll(watched.data(), watched.size(), -1);
  return watched;
}

void tend_outgoing(const pollfd& state) {
  const Lock lock(adapter().mutex);
  for (auto& [node, cable] : wire().outgoing) {
    if (cable.socket != state.fd) continue;
    if (!(state.revents & (POLLHUP | POLLERR))) return flush(cable);
    const int gone = node;
    close(cable.socket);
    wire().outgoing.erase(gone);
    return on_node_gone(gone);
  }
}

[[noreturn]] void play_hardware() {
  std::vector<Cable>& incoming = wire().incoming;
  for (;;) {
    const std::vector<pollfd> states = wait_for_cables();
    eventfd_t rings = 0;
    if (states[1].revents) eventfd_read(wire().alarm, &rings);
    std::size_t next = 2;
    for (Cable& cable : incoming)
      if (states[next++].revents && !drain(cable)) close(std::exchange(cable.socket, -1));
    std::erase_if(incoming, [](const Cable& cable) { return cable.socket < 0; });
    for (; next < states.size(); ++next)
      if (states[next].revents) tend_outgoing(states[next]);
    if (states[0].revents) incoming.push_back({accept4(wire().listener, nullptr, nullptr, SOCK_CLOEXEC)});
  }
}

}  // namespace

int join_wire() {
  wire().listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  wire().alarm = eventfd(0, EFD_CLOEXEC);
  int node = static_cast<int>(std::random_device()() % last_node) + 1;
  for (; !at_node(bind, wire().listener, node); node = node % last_node + 1)
    insist(errno == EADDRINUSE, "cannot bind a local socket");
  listen(wire().listener, SOMAXCONN);
  const weft::os::SignalsBlocked inherited;
  std::thread(play_hardware).detach();
  return node;
}

bool transmit(int node, Packet packet, const std::string& payload) {
  const auto [entry, is_new] = wire().outgoing.try_emplace(node);
  Cable& cable = entry->second;
  if (is_new) {
    cable.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    insist(cable.socket >= 0, "out of descriptors");
    if (!at_node(connect, cable.socket, node)) {
      close(cable.socket);
      wire().outgoing.erase(entry);
      return false;
    }
  }
  const bool was_idle = cable.bytes.empty();
  packet.from_node = adapter().node;
  packet.payload_size = payload.size();
  cable.bytes.append(reinterpret_cast<const char*>(&packet), sizeof packet).append(payload);
  if (!was_idle) return true;
  flush(cable);
  if (is_new || !cable.bytes.empty()) eventfd_write(wire().alarm, 1);
  return true;
}

}  // namespace verbs_double
