#include "transport/verbs/control.hpp"

#include <algorithm>
#include <cstdlib>

#include "os/interfaces.hpp"
#include "transport/tcp/link.hpp"
#include "transport/tcp/tcp.hpp"

namespace weft::verbs {
namespace {

// Announcements climb a tree to rank 0, and each rank passes a topic on once.
constexpr int notice_fan_in = 32;

Header header_of(const Signal& signal) {
  return {{static_cast<std::uint64_t>(signal.kind), std::uint64_t{signal.lane} << 32 | signal.attempt,
           signal.has_worked}};
}

Signal signal_of(const Header& header) {
  return {static_cast<Signal::Kind>(header.words[0]), static_cast<std::uint32_t>(header.words[1] >> 32),
          static_cast<std::uint32_t>(header.words[1]), header.words[2] != 0};
}

bool is_on_a_rail(const os::Interface& interface, const std::vector<Port>& ports) {
  for (const Port& port : ports)
    for (const Gid& gid : port.address.gids)
      if (gid.value == interface.address) return true;
  return interface.name.starts_with("ib");  // IP over InfiniBand
}

// These connections are needed most when a rail has died, so they prefer any other network.
Settings avoiding_rails(Settings settings, const std::vector<Port>& ports) {
  if (!settings.ifaces.empty()) return settings;
  for (const os::Interface& interface : os::list_interfaces())
    if (!interface.is_loopback && !is_on_a_rail(interface, ports))
      settings.ifaces.push_back(interface.address.text());
  settings.ifaces.emplace_back("*");
  return settings;
}

}  // namespace

Control::Control(TransportContext& context, Listener& listener, const std::vector<Port>& ports)
    : context_(context),
      listener_(listener),
      settings_(avoiding_rails(context.settings(), ports)),
      tcp_(open_tcp(*this)) {}

std::optional<std::string> Control::address_of(ProcessId process, std::string_view) {
  const std::optional<std::string> published = context_.address_of(process, transport_name);
  if (!published || published->empty()) return std::nullopt;
  return Address::decode(*published).tcp;
}

Control::Line& Control::line_to(ProcessId peer) {
  const auto [entry, is_new] = lines_.try_emplace(peer.key());
  if (is_new) entry->second.link = tcp_->connect(peer);
  if (is_new && !entry->second.link) unreachable_.push_back(peer);
  return entry->second;
}

void Control::send(ProcessId to, const Signal& signal, Bytes payload) {
  is_active_ = true;
  Line& line = line_to(to);
  if (!line.link) return;
  const Header header = header_of(signal);
  if (!line.backlog.empty() || line.link->try_send(header, payload) == Sent::full)
    line.backlog.push_back({header, {payload.begin(), payload.end()}});
}

void Control::announce(const std::string& topic, const std::string& text) {
  if (!announced_.insert(topic).second) return;
  const ProcessId self = identity().self;
  const ProcessId parent{self.job, (self.rank - 1) / notice_fan_in};
  if (self.rank == 0 || is_closing_ || !address_of(parent, {}) || !line_to(parent).link) return say(text);
  const std::string both = topic + '\n' + text;
  send(parent, {Signal::Kind::notice}, std::as_bytes(std::span(both)));
}

bool Control::poll() {
  const std::vector<ProcessId> lost = std::exchange(unreachable_, {});
  for (const ProcessId peer : lost)
    listener_.on_control_lost(peer, Error(ErrorClass::other, "the two hosts have no IP network in common"));
  return tcp_->poll(*this) || !lost.empty();
}

bool Control::close() {
  is_closing_ = true;
  return std::all_of(lines_.begin(), lines_.end(), [](auto& line) { return line.second.backlog.empty(); }) &&
         tcp_->close();
}

void Control::reopen() {
  is_closing_ = false;
  tcp_->reopen();
}

bool Control::has_exited(ProcessId peer) const {
  const auto found = lines_.find(peer.key());
  return found != lines_.end() && found->second.link &&
         static_cast<const tcp::TcpLink*>(found->second.link)->has_peer_exited();
}

void Control::end_job_for_exception(std::string_view part) {
  context_.end_job_for_exception(part);
  std::abort();  // GCC ignores [[noreturn]] on a virtual function
}

void Control::on_message(Link& from, const Header& header, Bytes payload) {
  lines_.try_emplace(from.peer.key(), Line{&from});
  const Signal signal = signal_of(header);
  if (signal.kind != Signal::Kind::notice) return listener_.on_signal(from.peer, signal, payload);
  const std::string_view both = text_of(payload);
  if (const std::size_t gap = both.find('\n'); gap != std::string_view::npos)
    announce(std::string(both.substr(0, gap)), std::string(both.substr(gap + 1)));
}

void Control::on_room(Link& link) {
  std::deque<Queued>& backlog = line_to(link.peer).backlog;
  while (!backlog.empty() && link.try_send(backlog.front().header, backlog.front().payload) != Sent::full)
    backlog.pop_front();
}

void Control::on_failure(Link& link, const Error& why) {
  lines_[link.peer.key()] = {};
  listener_.on_control_lost(link.peer, why);
}

}  // namespace weft::verbs
