// The caller shows the key, the owner answers when it accepts, and the caller confirms that it still waits.
// So a caller that has given up costs the owner no accept.
#include "comm/port.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>

#include "base/keyed_hash.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "os/random.hpp"
#include "p2p/endpoint.hpp"
#include "transport/tcp/contact.hpp"

namespace weft {
namespace {

constexpr std::string_view port_scheme = "weft:";
constexpr std::size_t key_digits = 32;
constexpr std::size_t longest_port_name = 255;  // the lesser of the two ABIs' limits

// The name often crosses a shell, so it has slashes where a contact has semicolons.
std::string name_port(const std::string& key, const os::Listener& listener, const std::string& host) {
  tcp::Contact contact{listener.port, tcp::network_stack(), host.substr(0, host.find('.')),
                       listener.addresses};
  for (;; contact.addresses.pop_back()) {
    std::string name = fmt::format("{}{}/{}", port_scheme, key, contact.encode());
    std::replace(name.begin(), name.end(), ';', '/');
    if (name.size() <= longest_port_name) return name;
  }
}

tcp::Contact contact_in(std::string_view name) {
  std::string text(name.substr(std::min(name.size(), port_scheme.size() + key_digits + 1)));
  std::replace(text.begin(), text.end(), '/', ';');
  const std::optional<tcp::Contact> contact = tcp::Contact::decode(text);
  if (!name.starts_with(port_scheme) || !contact)
    fail(ErrorClass::port, "'{:.300}' is not a name that MPI_Open_port gave", name);
  return *contact;
}

// Takes as long wherever the first difference is.
bool is_key(std::string_view shown, std::string_view key) {
  return shown.size() == key.size() && keyed_hash(key_from(key), std::as_bytes(std::span(shown))) ==
                                           keyed_hash(key_from(key), std::as_bytes(std::span(key)));
}

os::Nanoseconds deadline_after(Endpoint& endpoint, double seconds) {
  return endpoint.scheduler.now() + static_cast<os::Nanoseconds>(std::min(seconds, 1e9) * os::second);
}

// Returns 0 or the errno.
int await_connection(Endpoint& endpoint, int socket) {
  const os::Nanoseconds deadline =
      deadline_after(endpoint, static_cast<double>(endpoint.settings.tcp_connect_timeout));
  wait_for_input(endpoint, socket,
                 [&] { return is_ready(socket, POLLOUT) || endpoint.scheduler.now() >= deadline; });
  return is_ready(socket, POLLOUT) ? os::connect_error(socket) : ETIMEDOUT;
}

os::Descriptor dial(Endpoint& endpoint, const tcp::Contact& contact) {
  const tcp::Contact own{.stack = tcp::network_stack()};
  std::string attempts;
  for (const os::Endpoint& path :
       tcp::paths_between(own, os::list_interfaces(endpoint.settings.ifaces), contact)) {
    os::Descriptor socket = os::start_connect(path);
    const int error = socket ? await_connection(endpoint, socket.get()) : errno;
    if (error == 0) return socket;
    attempts += fmt::format("; {}: {}", path.text(), errno_text(error));
  }
  fail(ErrorClass::port, "the port on {} has been closed, or cannot be reached from {}{}", contact.host,
       endpoint.identity.host,
       attempts.empty() ? "; it has no address on a network of WEFT_IFACES" : attempts);
}

}  // namespace

Port::Port(Endpoint& endpoint)
    : endpoint_(endpoint),
      listener_(os::listen_for_peers(endpoint.settings)),
      key_(pmi::to_hex(os::random_bytes(key_digits / 2))),
      name_(name_port(key_, listener_, endpoint.identity.host)),
      events_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!events_) fail_system("cannot open a port");
  for (const os::Descriptor& socket : listener_.sockets) watch(socket.get(), EPOLL_CTL_ADD);
}

void Port::watch(int descriptor, int operation) {
  epoll_event event{EPOLLIN, {}};
  if (::epoll_ctl(events_.get(), operation, descriptor, &event) != 0) fail_system("cannot watch a port");
}

std::optional<Line> Port::accept(FunctionRef<bool()> gives_up) {
  for (;;) {
    admit_strangers();
    if (std::optional<Line> caller = find_caller()) {
      try {
        caller->swap({});
        return caller;
      } catch (const Error&) {
        continue;  // it has given up
      }
    }
    if (gives_up()) return std::nullopt;
    wait_for_input(endpoint_, events_.get(), [&] { return is_ready(events_.get(), POLLIN) || gives_up(); });
  }
}

void Port::admit_strangers() {
  for (const os::Descriptor& socket : listener_.sockets) {
    while (os::Descriptor connection = os::accept_connection(socket.get()))
      watch(strangers_.emplace_back(endpoint_, std::move(connection)).descriptor(), EPOLL_CTL_ADD);
    if ((errno == EMFILE || errno == ENFILE) && strangers_.empty()) fail_system("cannot accept a connection");
  }
}

std::optional<Line> Port::find_caller() {
  for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
    bool has_key = false;
    try {
      const std::optional<PackBuffer> shown = stranger->try_receive(key_digits);
      if (!shown) {
        ++stranger;
        continue;
      }
      has_key = is_key(shown->bytes(), key_);
    } catch (const Error&) {
      has_key = false;  // it has gone, or speaks another protocol
    }
    watch(stranger->descriptor(), EPOLL_CTL_DEL);
    Line line = std::move(*stranger);
    stranger = strangers_.erase(stranger);
    if (has_key) return line;
  }
  return std::nullopt;
}

Line call_port(Endpoint& endpoint, std::string_view name, double seconds) {
  const tcp::Contact contact = contact_in(name);
  Line line(endpoint, dial(endpoint, contact));
  line.send(PackBuffer(std::string(name.substr(port_scheme.size(), key_digits))));
  if (!line.receive_before(deadline_after(endpoint, seconds)))
    fail(
        ErrorClass::port,
        "the port on {} is open, but nobody accepted within {} s; to wait longer, raise WEFT_PORT_TIMEOUT or "
        "the info key 'timeout'",
        contact.host, seconds);
  line.send({});
  return line;
}

}  // namespace weft
