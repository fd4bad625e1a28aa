// The transport itself: opens the rails, finds links, and runs the poll loop.
#include "transport/verbs/verbs.hpp"

#include <algorithm>
#include <unordered_map>

#include "os/thread.hpp"
#include "transport/verbs/link.hpp"

namespace weft::verbs {
namespace {

// TCP and the adapters' events cost system calls, so a poll looks at them only this often.
constexpr os::Nanoseconds control_interval = 100 * os::microsecond;
constexpr os::Nanoseconds event_interval = os::millisecond;
// After a signal, more are likely.
constexpr os::Nanoseconds control_attention = os::millisecond;

// For all ranks of a node together: more than the fastest link needs, and less than makes it time out.
constexpr Size in_flight_per_port = 4 * MiB;
constexpr Size least_in_flight = 256 * KiB;

class VerbsTransport final : public Transport, Control::Listener {
 public:
  VerbsTransport(TransportContext& context, std::vector<Port> ports);
  ~VerbsTransport() override;

  bool has_rails() const { return !fabric_.rails.empty(); }
  const std::vector<Port>& ports() const { return fabric_.ports; }

  std::string_view name() const override { return transport_name; }
  std::string address() const override { return fabric_.address.encode(); }
  Link* connect(ProcessId peer) override { return link_to(peer); }
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  void woke() override;
  std::optional<RemoteKey> expose(MutableBytes memory) override {
    return fabric_.registrations.expose(memory);
  }
  void withdraw(const RemoteKey& key) override { fabric_.registrations.withdraw(key); }
  bool close() override;
  void reopen() override;
  std::vector<Traffic> traffic() const override;

 private:
  void open_rails();
  VerbsLink* link_to(ProcessId peer);
  bool poll_rails();
  bool poll_rarely(os::Nanoseconds now);
  void advance_links();
  void announce_small_limit();

  void on_signal(ProcessId from, const Signal& signal, Bytes payload) override {
    if (VerbsLink* link = link_to(from)) link->on_signal(signal, payload);
  }
  void on_control_lost(ProcessId peer, const Error& why) override {
    if (const auto found = links_.find(peer.key()); found != links_.end())
      found->second->on_control_lost(why);
  }

  Fabric fabric_;
  std::optional<Size> locked_memory_ = raise_locked_memory_limit();
  std::unordered_map<std::uint64_t, std::unique_ptr<VerbsLink>> links_;
  os::Nanoseconds next_control_ = 0, attentive_until_ = 0, next_events_ = 0, next_tick_ = 0;
  bool has_announced_limit_ = false;
};

VerbsTransport::VerbsTransport(TransportContext& context, std::vector<Port> ports)
    : fabric_(context, *this, std::move(ports)) {
  const Identity& identity = context.identity();
  const std::vector<std::string>& allowed = context.settings().transports;
  const int neighbours = identity.placement.ranks_on(identity.placement.node_of(identity.self.rank));
  fabric_.most_in_flight = std::max(in_flight_per_port / std::max(neighbours, 1), least_in_flight);
  fabric_.may_use_tcp = std::find(allowed.begin(), allowed.end(), "tcp") != allowed.end();
  fabric_.address.host = identity.host;
  fabric_.address.tcp = fabric_.control.address();
  open_rails();
}

// The adapters must stop before the memory of unfinished transfers is let go.
VerbsTransport::~VerbsTransport() {
  for (const auto& rail : fabric_.rails) rail->shut_down();
}

void VerbsTransport::open_rails() {
  const auto is_usable = [](const Port& port) { return port.unused_because.empty(); };
  const Size count = std::count_if(fabric_.ports.begin(), fabric_.ports.end(), is_usable);
  const Budget budget = Budget::within(locked_memory_, count, fabric_.settings.verbs_srq_size);
  fabric_.address.frame_size = static_cast<std::uint32_t>(budget.frame_size);
  for (Port& port : fabric_.ports) {
    if (!is_usable(port)) continue;
    try {
      fabric_.rails.push_back(std::make_unique<Rail>(port, fabric_.settings, budget, fabric_.batch));
      fabric_.address.ports.push_back(port.address);
    } catch (const Error& error) {
      port.unused_because = error.message();
    }
  }
}

VerbsLink* VerbsTransport::link_to(ProcessId peer) {
  if (const auto found = links_.find(peer.key()); found != links_.end()) return found->second.get();
  const ProcessId self = fabric_.context.identity().self;
  const std::optional<std::string> published = fabric_.context.address_of(peer, transport_name);
  if (peer == self || !published || published->empty()) return nullptr;
  Address address = Address::decode(*published);
  const std::vector<Path> paths = find_paths(fabric_.address, address, self < peer);
  if (paths.empty()) return nullptr;
  auto& link = links_[peer.key()] = std::make_unique<VerbsLink>(fabric_, peer, std::move(address), paths);
  return link.get();
}

bool VerbsTransport::poll(Sink& sink) try {
  fabric_.sink = &sink;
  const Batch::Hold hold(fabric_.batch);
  bool worked = poll_rails();
  fabric_.batch.post();
  worked |= poll_rarely(fabric_.context.scheduler().now());
  if (!worked && !fabric_.is_stirred) return false;
  advance_links();
  return true;
} catch (const std::exception&) {
  fabric_.context.end_job_for_exception("RDMA");
}

bool VerbsTransport::poll_rails() {
  bool worked = false;
  for (const auto& rail : fabric_.rails) {
    worked |= rail->poll_completions();
    if (!rail->take_alarm()) continue;
    // The cause may be behind its echoes or among the events, or be that the peer has said goodbye.
    while (rail->poll_completions()) continue;
    next_control_ = next_events_ = 0;
  }
  return worked;
}

bool VerbsTransport::poll_rarely(os::Nanoseconds now) {
  if (fabric_.control.take_activity()) attentive_until_ = now + control_attention;
  if (now < next_control_ && now >= attentive_until_) return false;
  next_control_ = now + control_interval;
  bool worked = fabric_.control.poll();
  if (worked) attentive_until_ = now + control_attention;
  if (now < next_events_) return worked;

  next_events_ = now + event_interval;
  for (const auto& rail : fabric_.rails) {
    worked |= rail->poll_events();
    worked |= rail->destroy_drained_pairs(now);
  }
  fabric_.registrations.forget_changed();
  if (!links_.empty() && !has_announced_limit_) announce_small_limit();
  if (now < next_tick_) return worked;

  next_tick_ = now + tick;
  for (auto& [key, link] : links_) link->on_tick();
  return worked;
}

void VerbsTransport::advance_links() {
  fabric_.is_stirred = false;
  if (fabric_.busy.empty()) return;
  // A link leaves the list before its turn, so that whatever stirs it meanwhile brings it back.
  for (const VerbsLink* last = &fabric_.busy.back();;) {
    VerbsLink& link = fabric_.busy.pop_front();
    if (!link.advance() && !link.is_linked()) fabric_.busy.push_back(link);
    if (&link == last) return;
  }
}

void VerbsTransport::announce_small_limit() {
  const bool is_tight = fabric_.rails.front()->budget.is_tight;
  if (!locked_memory_ || !(is_tight || fabric_.registrations.has_hit_limit())) return;
  has_announced_limit_ = true;
  fabric_.control.announce(
      "locked memory",
      fmt::format("locked memory is limited to {} KiB on {}, so large messages are copied through small "
                  "buffers, which is slower. `ulimit -l unlimited` on every node lifts the limit.",
                  *locked_memory_ / KiB, fabric_.address.host));
}

bool VerbsTransport::prepare_to_sleep(Wakeup& wakeup) {
  // First, because its woke() follows in any case.
  if (!fabric_.control.prepare_to_sleep(wakeup) || fabric_.is_stirred) return false;
  if (!links_.empty()) wakeup.limit = std::min(wakeup.limit, tick);
  return std::all_of(fabric_.rails.begin(), fabric_.rails.end(),
                     [&](const auto& rail) { return rail->prepare_to_sleep(wakeup); });
}

void VerbsTransport::woke() {
  fabric_.control.woke();
  bool has_completions = false;
  for (const auto& rail : fabric_.rails) has_completions |= rail->woke();
  if (!has_completions) next_control_ = next_events_ = 0;
}

bool VerbsTransport::close() try {
  next_control_ = 0;
  bool is_settled = true;
  for (auto& [key, link] : links_) is_settled &= link->settle();
  if (!is_settled) return false;
  for (auto& [key, link] : links_) link->set_closed(true);
  return fabric_.control.close();
} catch (const std::exception&) {
  fabric_.context.end_job_for_exception("RDMA");
}

void VerbsTransport::reopen() {
  fabric_.control.reopen();
  for (auto& [key, link] : links_) link->set_closed(false);
}

std::vector<Traffic> VerbsTransport::traffic() const {
  std::vector<Traffic> all;
  for (const auto& rail : fabric_.rails) all.push_back(rail->traffic);
  if (fabric_.tcp_traffic.messages > 0) all.push_back(fabric_.tcp_traffic);
  return all;
}

void refuse_impossible_queue(const Port& port, const Settings& settings) {
  const Size most = std::min(port.device.max_srq_wr, port.device.max_cqe / 2);
  const bool was_chosen = settings.verbs_srq_size != Settings::defaults().verbs_srq_size;
  if (was_chosen && settings.verbs_srq && port.device.max_srq > 0 && settings.verbs_srq_size > most)
    fail(ErrorClass::other, "WEFT_VERBS_SRQ_SIZE is {}, but {} can hold at most {}", settings.verbs_srq_size,
         port.address.name, most);
}

std::unique_ptr<Transport> open_transport(TransportContext& context, std::string& why_not) {
  const os::SignalsBlocked uninterrupted;
  try {
    ibv();
  } catch (const Error& error) {
    why_not = error.message();
    return nullptr;
  }
  std::vector<Port> ports = find_ports(context.settings());
  why_not = explain_no_port(ports);
  const auto is_usable = [](const Port& port) { return port.unused_because.empty(); };
  if (std::none_of(ports.begin(), ports.end(), is_usable)) return nullptr;
  for (const Port& port : ports)
    if (is_usable(port)) refuse_impossible_queue(port, context.settings());

  auto transport = std::make_unique<VerbsTransport>(context, std::move(ports));
  why_not = transport->has_rails() ? "" : explain_no_port(transport->ports());
  return transport->has_rails() ? std::move(transport) : nullptr;
}

}  // namespace
}  // namespace weft::verbs

namespace weft {

std::unique_ptr<Transport> open_verbs(TransportContext& context, std::string& why_not) {
  std::unique_ptr<Transport> transport = verbs::open_transport(context, why_not);
  const Settings& settings = context.settings();
  if (!transport && (!settings.devices.empty() || settings.verbs_gid_index >= 0))
    fail(ErrorClass::other, "{} cannot be honoured on {}: {}",
         settings.devices.empty() ? "WEFT_VERBS_GID_INDEX" : "WEFT_DEVICES", context.identity().host,
         why_not);
  return transport;
}

}  // namespace weft
