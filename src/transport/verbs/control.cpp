#include "transport/verbs/control.hpp"

#include <bit>

#include "transport/tcp/link.hpp"
#include "transport/tcp/tcp.hpp"
#include "transport/verbs/port_choice.hpp"

namespace weft::verbs {
namespace {

// print_once() sends its text up a tree to rank 0, and each rank forwards a topic only once.
constexpr int notice_fan_in = 32;

Settings avoiding_rails(Settings settings, const std::vector<RdmaPort>& ports) {
  if (!settings.ifaces.empty()) return settings;
  for (const os::Interface& interface : order_for_control(os::list_interfaces(), ports))
    settings.ifaces.push_back(interface.address.text());
  settings.ifaces.emplace_back("*");
  return settings;
}

}  // namespace

Control::Control(TransportContext& context, Handler& handler, const std::vector<RdmaPort>& ports)
    : context_(context),
      handler_(handler),
      settings_(avoiding_rails(context.settings(), ports)),
      tcp_(open_tcp(*this)) {}

std::optional<std::string> Control::address_of(ProcessId process, std::string_view) {
  const std::optional<std::string> published = context_.address_of(process, transport_name);
  if (!published || published->empty()) return std::nullopt;
  return VerbsAddress::decode(*published).tcp;
}

Control::Channel& Control::channel_to(ProcessId peer) {
  const auto [entry, is_new] = channels_.try_emplace(peer.key());
  if (is_new) entry->second.link = tcp_->connect(peer);
  if (is_new && !entry->second.link) unreachable_.push_back(peer);
  return entry->second;
}

void Control::send(ProcessId to, const ControlMessage& message, Bytes payload) {
  is_active_ = true;
  Channel& channel = channel_to(to);
  if (!channel.link) return;
  const auto header = std::bit_cast<Header>(message);
  if (!channel.backlog.empty() || channel.link->try_send(header, payload) == Sent::full)
    channel.backlog.push_back({header, {payload.begin(), payload.end()}});
}

void Control::print_once(const std::string& topic, const std::string& text) {
  if (!printed_topics_.insert(topic).second) return;
  const ProcessId self = identity().self;
  const ProcessId parent{self.job, (self.rank - 1) / notice_fan_in};
  if (self.rank == 0 || is_closing_ || !address_of(parent, {}) || !channel_to(parent).link) return say(text);
  const std::string both = topic + '\n' + text;
  send(parent, {ControlMessage::Kind::notice}, std::as_bytes(std::span(both)));
}

bool Control::poll() {
  const std::vector<ProcessId> lost = std::exchange(unreachable_, {});
  for (const ProcessId peer : lost)
    handler_.on_control_lost(peer, Error(ErrorClass::other, "the two hosts have no IP network in common"));
  return tcp_->poll(*this) || !lost.empty();
}

bool Control::close() {
  is_closing_ = true;
  const auto is_backlogged = [](const auto& channel) { return !channel.second.backlog.empty(); };
  return std::ranges::none_of(channels_, is_backlogged) && tcp_->close();
}

void Control::reopen() {
  is_closing_ = false;
  tcp_->reopen();
}

bool Control::has_exited(ProcessId peer) const {
  const auto found = channels_.find(peer.key());
  return found != channels_.end() && found->second.link &&
         static_cast<const tcp::TcpLink*>(found->second.link)->has_peer_exited();
}

void Control::on_message(Link& from, const Header& header, Bytes payload) {
  channels_.try_emplace(from.peer.key(), Channel{&from});
  const auto message = std::bit_cast<ControlMessage>(header);
  if (message.kind != ControlMessage::Kind::notice)
    return handler_.on_control_message(from.peer, message, payload);
  const std::string_view both = text_of(payload);
  if (const std::size_t gap = both.find('\n'); gap != std::string_view::npos)
    print_once(std::string(both.substr(0, gap)), std::string(both.substr(gap + 1)));
}

void Control::on_space(Link& link) {
  std::deque<Queued>& backlog = channel_to(link.peer).backlog;
  while (!backlog.empty() && link.try_send(backlog.front().header, backlog.front().payload) != Sent::full)
    backlog.pop_front();
}

void Control::on_failure(Link& link, const Error& why) {
  channels_[link.peer.key()] = {};
  handler_.on_control_lost(link.peer, why);
}

}  // namespace weft::verbs
