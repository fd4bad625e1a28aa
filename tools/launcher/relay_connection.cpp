#include "launcher/relay_connection.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/hosts.hpp"
#include "os/files.hpp"
#include "os/interfaces.hpp"
#include "os/random.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t challenge_size = 16;
constexpr std::size_t challenge_frame_size = challenge_size + Cipher::first_frame_overhead;
// Connections from outside the job, such as a port scanner's, that may be open at once.
constexpr std::size_t most_strays = 64;
constexpr int seconds_to_connect = 12;

// True once `bytes` has `size` bytes. What follows them is left for the Link. Closes the socket at its end.
bool read_up_to(os::Descriptor& socket, std::string& bytes, std::size_t size) {
  std::string piece(size - bytes.size(), '\0');
  const ssize_t got = ::recv(socket.get(), piece.data(), piece.size(), 0);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) socket = {};
  if (got > 0) bytes.append(piece, 0, got);
  return bytes.size() == size;
}

// The text of `frame`, if it is whole and authentic.
std::optional<std::string> try_decrypt(Cipher& cipher, std::string_view frame) {
  try {
    return cipher.decrypt(frame);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A relay's attempt to reach the front end at one address.
struct Attempt {
  os::SocketAddress remote;
  Cipher cipher;
  os::Descriptor socket;
  std::string received;
  std::string outcome = "no answer";
  bool has_sent_key = false;

  void send_key(std::string_view public_key) {
    has_sent_key = true;
    if (const int error = os::connect_error(socket.get())) outcome = errno_text(error);
    if (!os::write_all(socket.get(), public_key)) socket = {};
  }

  // True when the handshake is complete.
  bool answer_challenge() {
    if (!read_up_to(socket, received, challenge_frame_size) && socket) return false;
    const auto challenge = try_decrypt(cipher, received);
    if (challenge && os::write_all(socket.get(), cipher.encrypt(*challenge))) return true;
    outcome = "not this job's mpiexec";
    socket = {};
    return false;
  }
};

std::vector<Attempt> start_attempts(std::span<const std::string> address, const KeyPair& keys) {
  if (address.size() < 2) fail(ErrorClass::arg, "--relay is for mpiexec's own use");
  const auto port = static_cast<std::uint16_t>(parse_integer(address[0]).value_or(0));
  const Cipher cipher(keys, pmi::from_hex(address[1]), /*is_server=*/false);
  std::vector<os::IpAddress> offered;
  for (const std::string& text : address.subspan(2))
    if (const auto parsed = os::IpAddress::parse(text)) offered.push_back(*parsed);
  std::vector<os::IpAddress> addresses = os::addresses_to_try(offered, os::list_interfaces());
  if (addresses.empty()) addresses = {os::IpAddress::loopback()};  // the front end is on this host

  std::vector<Attempt> attempts;
  for (const os::IpAddress& ip : addresses) {
    Attempt& attempt = attempts.emplace_back(Attempt{{ip, port}, cipher});
    attempt.socket = os::start_connect(attempt.remote);
    if (!attempt.socket) attempt.outcome = errno_text(errno);
  }
  return attempts;
}

}  // namespace

RelayListener::RelayListener(const Settings& settings, const std::vector<std::string>& hosts,
                             os::Descriptor relay_output)
    : listener_(os::listen_for_peers(settings)),
      keys_(random_secret()),
      relay_output_(std::move(relay_output)),
      missing_(hosts.begin(), hosts.end()) {}

std::vector<std::string> RelayListener::address() const {
  std::vector<std::string> words{std::to_string(listener_.port), pmi::to_hex(keys_.public_key())};
  for (const os::IpAddress& ip : listener_.addresses) words.push_back(ip.text());
  return words;
}

void RelayListener::watch(Poller& poller) {
  connections_.remove_if([](const Connection& connection) { return !connection.socket; });
  // Over the limit, connections that have sent no key are closed first, as they are least likely a relay's.
  const std::size_t limit = most_strays + missing_.size() * (listener_.addresses.size() + 1);
  for (auto next = connections_.begin(); connections_.size() > limit && next != connections_.end();)
    next = next->cipher ? std::next(next) : connections_.erase(next);
  while (connections_.size() > limit) connections_.pop_front();

  for (Connection& connection : connections_)
    if (!connection.is_proved)
      poller.on_readable(connection.socket.get(), [this, &connection] { continue_handshake(connection); });
  for (const os::Descriptor& listening : listener_.sockets)
    poller.on_readable(listening.get(), [this, &listening] {
      if (os::Descriptor socket = os::accept_connection(listening.get()))
        connections_.push_back({std::move(socket)});
    });
  poller.on_readable(relay_output_.get(), [this] { read_keys(); });
}

// Other lines, such as those of a site's task prolog, are skipped.
void RelayListener::read_keys() {
  const auto bytes = read_some(relay_output_.get());
  if (!bytes) return;
  if (bytes->empty()) relay_output_ = {};
  unread_output_ += *bytes;
  const std::size_t whole_lines = unread_output_.rfind('\n') + 1;
  for (const std::string_view text : split(std::string_view(unread_output_).substr(0, whole_lines), '\n'))
    if (const pmi::Line line{std::string(text)}; line.command() == "weft-relay")
      host_of_key_[std::string(line.field("key"))] = line.field("host");
  unread_output_.erase(0, whole_lines);
  for (Connection& connection : connections_) adopt_if_known(connection);
}

void RelayListener::continue_handshake(Connection& connection) {
  auto& [socket, received, cipher, challenge, is_proved] = connection;
  if (!read_up_to(socket, received, KeyPair::key_size + (cipher ? challenge_frame_size : 0))) return;
  if (cipher) {
    is_proved = try_decrypt(*cipher, received.substr(KeyPair::key_size)) == challenge;
    if (!is_proved) socket = {};
    return adopt_if_known(connection);
  }
  try {
    cipher.emplace(keys_, received, /*is_server=*/true);
    challenge = os::random_bytes(challenge_size);
    os::write_all(socket.get(), cipher->encrypt(challenge));
  } catch (const Error&) {
    socket = {};  // the bytes were no key
  }
}

// A relay's connection may be complete before the scheduler has delivered its key.
void RelayListener::adopt_if_known(Connection& connection) {
  if (!connection.is_proved || !connection.socket) return;
  const auto known = host_of_key_.find(pmi::to_hex(connection.received.substr(0, KeyPair::key_size)));
  if (known == host_of_key_.end()) return;
  auto host = missing_.find(known->second);
  if (host == missing_.end())
    host = std::find_if(missing_.begin(), missing_.end(),
                        [&](const std::string& name) { return is_same_host(name, known->second); });
  if (host == missing_.end()) return;
  connected_[*host] = Link(std::move(connection.socket), *connection.cipher);
  missing_.erase(host);
}

FrontEndConnection connect_to_front_end(std::span<const std::string> address, std::string_view host) {
  const KeyPair keys(random_secret());
  std::vector<Attempt> attempts = start_attempts(address, keys);
  os::write_all(STDOUT_FILENO,
                fmt::format("\ncmd=weft-relay host={} key={}\n", host, pmi::to_hex(keys.public_key())));
  const Nanoseconds deadline = from_now(seconds_to_connect);
  Attempt* chosen = nullptr;  // only one may answer its challenge, or the two ends could keep different ones
  for (bool any_open = true; any_open && !chosen && now() < deadline;) {
    Poller poller;
    any_open = false;
    for (Attempt& attempt : attempts) {
      any_open = any_open || attempt.socket;
      if (!attempt.has_sent_key)
        poller.on_writable(attempt.socket.get(), [&] { attempt.send_key(keys.public_key()); });
      else
        poller.on_readable(attempt.socket.get(), [&] {
          if (!chosen && attempt.answer_challenge()) chosen = &attempt;
        });
    }
    poller.at(any_open ? deadline : 0, [] {});
    poller.wait();
  }
  if (chosen) return {std::move(chosen->socket), chosen->cipher};
  std::string outcomes;
  for (const Attempt& attempt : attempts)
    outcomes += fmt::format("; {}: {}", attempt.remote.text(), attempt.outcome);
  fail(ErrorClass::other,
       "{} cannot connect to mpiexec{}. If a firewall is in the way, name open ports in WEFT_PORTS", host,
       outcomes);
}

}  // namespace weft::launcher
