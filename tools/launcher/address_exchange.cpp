#include "launcher/address_exchange.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "launcher/environment.hpp"
#include "os/interfaces.hpp"

namespace weft::launcher {
namespace {

// How long another agent may take to answer before the front end is asked too.
constexpr Nanoseconds agent_answer_time = 200 * os::millisecond;
// Replies that may be unfinished at once, such as those to a port scanner.
constexpr std::size_t most_replies = 256;

}  // namespace

Cipher AddressExchange::cipher_of(int node) const {
  const KeyPair keys(fmt::format("{} addresses of node {}", plan_.secret, node));
  return Cipher(keys, keys.public_key(), /*is_server=*/node == node_);
}

// The agent leaves a narrow range of WEFT_PORTS to the ranks, which may open more ports later.
bool AddressExchange::listen() try {
  const Program& program = plan_.programs[plan_.program_of(plan_.placement.rank_at(node_, 0))];
  const Environment environment = environment_for(plan_, program, false);
  const Settings settings = Settings::read(pointers_to(environment.entries()).data());
  if (os::count_allowed_ports(settings) <= 4 * plan_.placement.ranks_on(node_) + 8) return false;
  listener_ = os::listen_for_peers(settings);
  return true;
} catch (const Error&) {
  return false;
}

std::string AddressExchange::publish(const std::string& addresses) {
  if (listener_.sockets.empty() && !listen()) return {};
  encrypted_addresses_ = cipher_of(node_).encrypt(addresses);
  report_({.kind = Kind::published, .node = node_, .data = addresses});
  std::string contact = std::to_string(listener_.port);
  for (const os::IpAddress& address : listener_.addresses) contact += ',' + address.text();
  return contact;
}

void AddressExchange::fetch(int node, std::string_view contact) {
  if (std::ranges::any_of(fetches_, [&](const Fetch& other) { return other.node == node && !other.is_done; }))
    return;
  const bool is_firewalled = has_taken_copy_ && !has_reached_agent_;
  Fetch& started = fetches_.emplace_back(Fetch{node, now() + (is_firewalled ? 0 : agent_answer_time)});
  const auto port =
      static_cast<std::uint16_t>(parse_integer(contact.substr(0, contact.find(','))).value_or(0));
  std::vector<os::IpAddress> offered;
  for (const std::string_view word : split(contact.substr(std::min(contact.find(','), contact.size())), ','))
    if (const auto address = os::IpAddress::parse(word)) offered.push_back(*address);
  try {
    for (const os::IpAddress& address : os::addresses_to_try(offered, os::list_interfaces()))
      started.attempts.push_back({os::start_connect({address, port})});
  } catch (const Error&) {
    started.attempts.clear();  // this host cannot list its interfaces
  }
}

void AddressExchange::take_copy(const Message& addresses) {
  has_taken_copy_ = true;
  finish(addresses);
}

void AddressExchange::finish(const Message& addresses) {
  for (Fetch& fetch : fetches_) fetch.is_done = fetch.is_done || fetch.node == addresses.value;
  deliver_(addresses);
}

// Only this removes fetches, attempts and replies, since the poller's handlers refer to them.
void AddressExchange::watch(Poller& poller) {
  fetches_.remove_if([](const Fetch& fetch) { return fetch.is_done; });
  for (Fetch& fetch : fetches_) {
    const bool has_lost_one = fetch.attempts.remove_if([](const Attempt& one) { return !one.socket; }) > 0;
    for (Attempt& attempt : fetch.attempts)
      poller.on_readable(attempt.socket.get(), [this, &fetch, &attempt] { read(fetch, attempt); });
    if (fetch.attempts.empty() && (has_lost_one || fetch.ask_front_end_at != never))
      fetch.ask_front_end_at = 0;
    poller.at(fetch.ask_front_end_at, [this, &fetch] {
      fetch.ask_front_end_at = never;
      if (fetch.is_done) return;
      report_({fetch.attempts.empty() ? Kind::last_fetch : Kind::fetch, node_, 0, fetch.node});
    });
  }

  replies_.remove_if([](const Reply& reply) { return reply.unsent.empty(); });
  while (replies_.size() > most_replies) replies_.pop_front();
  for (Reply& reply : replies_) poller.on_writable(reply.socket.get(), [&reply] { write(reply); });
  for (const os::Descriptor& listening : listener_.sockets)
    poller.on_readable(listening.get(), [this, &listening] {
      if (os::Descriptor socket = os::accept_connection(listening.get()))
        write(replies_.emplace_back(Reply{std::move(socket), encrypted_addresses_}));
    });
}

void AddressExchange::write(Reply& reply) {
  const ssize_t sent = ::send(reply.socket.get(), reply.unsent.data(), reply.unsent.size(), MSG_NOSIGNAL);
  if (sent >= 0)
    reply.unsent.erase(0, sent);
  else if (errno != EAGAIN && errno != EINTR)
    reply.unsent.clear();
}

void AddressExchange::read(Fetch& fetch, Attempt& attempt) {
  const auto bytes = fetch.is_done ? std::nullopt : read_some(attempt.socket.get());
  if (!bytes) return;
  if (bytes->empty()) attempt.socket = {};
  std::string_view frame = attempt.received += *bytes;
  std::optional<std::string> addresses;
  try {
    addresses = cipher_of(fetch.node).decrypt(frame);
  } catch (const Error&) {
    attempt.socket = {};  // another program has that port at this IP address
  }
  if (!addresses) return;
  has_reached_agent_ = true;
  finish({Kind::addresses, node_, 0, fetch.node, std::move(*addresses)});
}

}  // namespace weft::launcher
