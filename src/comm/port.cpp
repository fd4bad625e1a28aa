// The handshake has three messages: the client sends the key, the server answers once it is in accept(), and
// the client confirms. The third keeps a client that has timed out from using up an MPI_Comm_accept.
#include "comm/port.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/keyed_hash.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "os/random.hpp"
#include "p2p/endpoint.hpp"
#include "transport/tcp/address.hpp"

namespace weft {
namespace {

constexpr std::string_view port_scheme = "weft:";
constexpr std::size_t key_digits = 32;
constexpr std::size_t longest_port_name = 255;  // the least of the ABIs' limits

using Length = std::uint64_t;

[[noreturn]] void fail_broken(int error_number) {
  fail(ErrorClass::port, "the other side has gone or has closed its port ({})",
       error_number == 0 ? "end of the connection" : errno_text(error_number));
}

// Polls without waiting; `events` are those of poll(). A failed descriptor counts as ready.
bool is_ready(int descriptor, int events) {
  pollfd entry{descriptor, static_cast<short>(events), 0};
  return TEMP_FAILURE_RETRY(::poll(&entry, 1, 0)) > 0;
}

// Makes MPI progress until `done` holds. Input on `descriptor` ends a sleep.
void wait_for_input(Endpoint& endpoint, int descriptor, FunctionRef<bool()> done) {
  endpoint.progress.wait_on_descriptor(descriptor, needs_no_rank, done);
}

// Port names often pass through a shell, so the semicolons of the encoded address become slashes.
std::string make_port_name(const std::string& key, const os::Listener& listener, const std::string& host) {
  tcp::TcpAddress address{listener.port, tcp::network_stack(), host.substr(0, host.find('.')),
                          listener.addresses};
  for (;; address.addresses.pop_back()) {
    std::string name = fmt::format("{}{}/{}", port_scheme, key, address.encode());
    std::replace(name.begin(), name.end(), ';', '/');
    if (name.size() <= longest_port_name) return name;
  }
}

tcp::TcpAddress address_in_port_name(std::string_view name) {
  std::string text(name.substr(std::min(name.size(), port_scheme.size() + key_digits + 1)));
  std::replace(text.begin(), text.end(), '/', ';');
  const std::optional<tcp::TcpAddress> address = tcp::TcpAddress::decode(text);
  if (!name.starts_with(port_scheme) || !address)
    fail(ErrorClass::port, "'{:.300}' is not a name that MPI_Open_port gave", name);
  return *address;
}

os::Nanoseconds deadline_after(Endpoint& endpoint, double seconds) {
  return endpoint.scheduler.now() + static_cast<os::Nanoseconds>(std::min(seconds, 1e9) * os::second);
}

// Waits for a nonblocking connect() to finish. Returns 0 or an errno value.
int await_connection(Endpoint& endpoint, int socket) {
  const os::Nanoseconds deadline =
      deadline_after(endpoint, static_cast<double>(endpoint.settings.tcp_connect_timeout));
  wait_for_input(endpoint, socket,
                 [&] { return is_ready(socket, POLLOUT) || endpoint.scheduler.now() >= deadline; });
  return is_ready(socket, POLLOUT) ? os::connect_error(socket) : ETIMEDOUT;
}

os::Descriptor connect_socket(Endpoint& endpoint, const tcp::TcpAddress& address) {
  const tcp::TcpAddress own{.stack = tcp::network_stack()};
  std::string attempts;
  for (const os::SocketAddress& path :
       tcp::paths_between(own, os::list_interfaces(endpoint.settings.ifaces), address)) {
    os::Descriptor socket = os::start_connect(path);
    const int error = socket ? await_connection(endpoint, socket.get()) : errno;
    if (error == 0) return socket;
    attempts += fmt::format("; {}: {}", path.text(), errno_text(error));
  }
  fail(ErrorClass::port, "the port on {} has been closed, or cannot be reached from {}{}", address.host,
       endpoint.identity.host,
       attempts.empty() ? "; it has no address on a network of WEFT_IFACES" : attempts);
}

}  // namespace

void PortConnection::send(const PackBuffer& message) {
  unsent_ += PackBuffer().put_text(message.bytes()).bytes();
  flush();
}

void PortConnection::flush() {
  while (!unsent_.empty()) {
    const ssize_t sent = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (sent < 0) fail_broken(errno);
    unsent_.erase(0, sent);
  }
}

bool PortConnection::fill_to(std::size_t size) {
  while (received_.size() < size) {
    char piece[4 * KiB];
    const ssize_t got =
        ::recv(descriptor(), piece, std::min(sizeof piece, size - received_.size()), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (got <= 0) fail_broken(got == 0 ? 0 : errno);
    received_.append(piece, got);
  }
  return true;
}

std::optional<PackBuffer> PortConnection::try_receive(Size longest) {
  flush();
  if (!fill_to(sizeof(Length))) return std::nullopt;
  const auto length = PackBuffer(received_.substr(0, sizeof(Length))).take<Length>();
  if (length > static_cast<Length>(longest))
    fail(ErrorClass::port, "the other side is not a program that runs on Weft");
  if (!fill_to(sizeof(Length) + length) || !unsent_.empty()) return std::nullopt;
  return PackBuffer(std::exchange(received_, {}).substr(sizeof(Length)));
}

std::optional<PackBuffer> PortConnection::receive_before(os::Nanoseconds deadline) {
  const auto is_late = [&] { return endpoint_->scheduler.now() >= deadline; };
  for (;;) {
    if (std::optional<PackBuffer> message = try_receive()) return message;
    if (is_late()) return std::nullopt;
    wait_for_input(*endpoint_, descriptor(), [&] {
      return is_ready(descriptor(), unsent_.empty() ? POLLIN : POLLIN | POLLOUT) || is_late();
    });
  }
}

PackBuffer PortConnection::exchange(const PackBuffer& message) {
  send(message);
  return receive_before(INT64_MAX).value();
}

ListeningPort::ListeningPort(Endpoint& endpoint)
    : endpoint_(endpoint),
      listener_(os::listen_for_peers(endpoint.settings)),
      key_(pmi::to_hex(os::random_bytes(key_digits / 2))),
      name_(make_port_name(key_, listener_, endpoint.identity.host)),
      events_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!events_) fail_system("cannot open a port");
  for (const os::Descriptor& socket : listener_.sockets) watch(socket.get(), EPOLL_CTL_ADD);
}

void ListeningPort::watch(int descriptor, int operation) {
  epoll_event event{EPOLLIN, {}};
  if (::epoll_ctl(events_.get(), operation, descriptor, &event) != 0) fail_system("cannot watch a port");
}

std::optional<PortConnection> ListeningPort::accept(FunctionRef<bool()> should_stop) {
  for (;;) {
    accept_connections();
    if (std::optional<PortConnection> client = find_verified_client()) {
      try {
        client->exchange({});
        return client;
      } catch (const Error&) {
        continue;  // the client has timed out
      }
    }
    if (should_stop()) return std::nullopt;
    wait_for_input(endpoint_, events_.get(),
                   [&] { return is_ready(events_.get(), POLLIN) || should_stop(); });
  }
}

void ListeningPort::accept_connections() {
  for (const os::Descriptor& socket : listener_.sockets) {
    while (os::Descriptor client = os::accept_connection(socket.get()))
      watch(unverified_.emplace_back(endpoint_, std::move(client)).descriptor(), EPOLL_CTL_ADD);
    if ((errno == EMFILE || errno == ENFILE) && unverified_.empty())
      fail_system("cannot accept a connection");
  }
}

std::optional<PortConnection> ListeningPort::find_verified_client() {
  for (auto candidate = unverified_.begin(); candidate != unverified_.end();) {
    bool has_key = false;
    try {
      const std::optional<PackBuffer> presented = candidate->try_receive(key_digits);
      if (!presented) {
        ++candidate;
        continue;
      }
      has_key = is_same_secret(presented->bytes(), key_);
    } catch (const Error&) {
      has_key = false;  // the client has disconnected, or speaks another protocol
    }
    watch(candidate->descriptor(), EPOLL_CTL_DEL);
    PortConnection connection = std::move(*candidate);
    candidate = unverified_.erase(candidate);
    if (has_key) return connection;
  }
  return std::nullopt;
}

PortConnection connect_to_port(Endpoint& endpoint, std::string_view name, double seconds) {
  const tcp::TcpAddress address = address_in_port_name(name);
  PortConnection connection(endpoint, connect_socket(endpoint, address));
  connection.send(PackBuffer(std::string(name.substr(port_scheme.size(), key_digits))));
  if (!connection.receive_before(deadline_after(endpoint, seconds)))
    fail(ErrorClass::port,
         "the port on {} is open, but nobody accepted within {} s; to wait longer, raise "
         "WEFT_PORT_TIMEOUT or the info key 'timeout'",
         address.host, seconds);
  connection.send({});
  return connection;
}

bool is_port_closed(Endpoint& endpoint, std::string_view name) try {
  return name.starts_with(port_scheme) && !connect_socket(endpoint, address_in_port_name(name));
} catch (const Error& error) {
  return error.error_class() == ErrorClass::port;
}

}  // namespace weft
