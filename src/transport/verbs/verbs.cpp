// The verbs transport: opens the rails, makes links, and polls them.
#include "transport/verbs/verbs.hpp"

#include "os/thread.hpp"
#include "transport/verbs/link.hpp"
#include "transport/verbs/port_choice.hpp"

namespace weft::verbs {
namespace {

// TCP and the adapters' events cost system calls, so a poll looks at them only this often.
constexpr os::Nanoseconds control_interval = 100 * os::microsecond;
constexpr os::Nanoseconds event_interval = os::millisecond;
// After a control message more are likely, so TCP is polled every time for this long.
constexpr os::Nanoseconds busy_control_time = os::millisecond;

RankOnNode place_of(const Identity& identity) { return {identity.local_index(), identity.node_size()}; }

bool is_slower_than_others(const VerbsAddress& address, std::size_t port) {
  return address.ports[port].megabits < std::ranges::max(address.ports, {}, &PortAddress::megabits).megabits;
}

class VerbsTransport final : public Transport, Control::Handler {
 public:
  VerbsTransport(TransportContext& context, std::vector<RdmaPort> ports);
  ~VerbsTransport() override;

  bool has_rails() const { return !shared_.rails.empty(); }
  const std::vector<RdmaPort>& ports() const { return shared_.ports; }

  std::string_view name() const override { return transport_name; }
  std::string address() const override { return shared_.address.encode(); }
  Link* connect(ProcessId peer) override { return link_to(peer); }
  bool forget(Link& link) override {
    return static_cast<VerbsLink&>(link).let_go() && shared_.control.forget(link.peer) &&
           links_.erase(link.peer.key()) > 0;
  }
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  void woke() override;
  std::optional<RemoteKey> expose(MutableBytes memory) override {
    return shared_.registrations.expose(memory);
  }
  void withdraw(const RemoteKey& key) override { shared_.registrations.withdraw(key); }
  bool close() override;
  void reopen() override;
  std::vector<Traffic> traffic() const override;

 private:
  bool try_open_rails(const RankOnNode& rank);
  VerbsLink* link_to(ProcessId peer);
  void report_fall_back(const VerbsAddress& remote, const std::vector<Path>& paths);
  void report_peer_without_port(ProcessId peer);
  bool poll_rails();
  bool poll_rarely(os::Nanoseconds now);
  void advance_links();
  void report_small_limit();

  void on_control_message(ProcessId from, const ControlMessage& message, Bytes payload) override {
    if (VerbsLink* link = link_to(from)) link->on_control_message(message, payload);
  }
  void on_control_lost(ProcessId peer, const Error& why) override {
    if (const auto found = links_.find(peer.key()); found != links_.end())
      found->second->on_control_lost(why);
  }

  SharedState shared_;
  std::optional<Size> locked_memory_ = raise_locked_memory_limit();
  std::unordered_map<std::uint64_t, std::unique_ptr<VerbsLink>> links_;
  os::Nanoseconds next_control_ = 0, busy_control_until_ = 0, next_events_ = 0, next_tick_ = 0;
  Size ticks_ = 0;
  bool has_reported_limit_ = false;
};

VerbsTransport::VerbsTransport(TransportContext& context, std::vector<RdmaPort> ports)
    : shared_(context, *this, std::move(ports)) {
  const Identity& identity = context.identity();
  const std::vector<std::string>& allowed = context.settings().transports;
  shared_.may_use_tcp = std::find(allowed.begin(), allowed.end(), "tcp") != allowed.end();
  shared_.address.host = identity.host;
  shared_.address.tcp = shared_.control.address();

  const RankOnNode rank = place_of(identity);
  while (!try_open_rails(rank)) choose_ports(shared_.ports, rank);
  // All ranks of the node may use one adapter. A quarter of its queue pairs is left for other programs, and
  // for those that replace broken ones.
  Size most = context.settings().verbs_connections;
  for (const auto& rail : shared_.rails) {
    const ibv_device_attr& device = rail->port.device;
    if (rail->port.is_fastest())
      most = std::min(most, Size{device.max_qp} * 3 / 4 / rank.count / device.phys_port_cnt);
  }
  shared_.slots.limit = shared_.slots.most = std::max<Size>(most, 1);
}

// The adapters must stop before the memory of unfinished transfers is freed.
VerbsTransport::~VerbsTransport() {
  for (const auto& rail : shared_.rails) rail->shut_down();
}

// False if a port has turned out to be unusable, so that the choice must be made again.
bool VerbsTransport::try_open_rails(const RankOnNode& rank) {
  shared_.rails.clear();
  shared_.address.ports.clear();
  const Size count = std::max<Size>(count_busy_ports(shared_.ports), 1);
  const Budget budget = Budget::within(locked_memory_, count, shared_.settings.verbs_srq_size);
  shared_.address.frame_size = static_cast<std::uint32_t>(budget.frame_size);
  for (RdmaPort& port : shared_.ports) {
    if (!port.is_usable()) continue;
    try {
      shared_.rails.push_back(
          std::make_unique<Rail>(port, shared_.settings, budget, shared_.batch, rank.count));
      if (!port.address.is_spare) shared_.rails.back()->open();
      shared_.address.ports.push_back(port.address);
    } catch (const Error& error) {
      port.unused_because = error.message();
      return false;
    }
  }
  return true;
}

VerbsLink* VerbsTransport::link_to(ProcessId peer) {
  if (const auto found = links_.find(peer.key()); found != links_.end()) return found->second.get();
  const ProcessId self = shared_.context.identity().self;
  const std::optional<std::string> published = shared_.context.address_of(peer, transport_name);
  if (peer == self) return nullptr;
  if (!published || published->empty()) {
    report_peer_without_port(peer);
    return nullptr;
  }
  VerbsAddress address = VerbsAddress::decode(*published);
  std::vector<Path> paths = find_paths(shared_.address, address, self < peer);
  report_fall_back(address, paths);
  if (paths.empty()) return nullptr;
  auto& link = links_[peer.key()] =
      std::make_unique<VerbsLink>(shared_, peer, std::move(address), std::move(paths));
  return link.get();
}

void VerbsTransport::report_fall_back(const VerbsAddress& remote, const std::vector<Path>& paths) {
  const VerbsAddress& local = shared_.address;
  if (paths.empty() && !shared_.may_use_tcp) return;
  if (!paths.empty() && !is_slower_than_others(local, paths[0].local_port) &&
      !is_slower_than_others(remote, paths[0].remote_port))
    return;
  shared_.control.print_once(
      "slow path",
      fmt::format(
          "the fastest RDMA ports of {} and {} do not reach each other, so their traffic takes {}, which "
          "is slower. `weft doctor` on the two hosts shows why.",
          local.host, remote.host, paths.empty() ? "TCP" : local.ports[paths[0].local_port].name));
}

// Notices are gathered at rank 0. If that has no port either, only the first rank of the next node speaks.
void VerbsTransport::report_peer_without_port(ProcessId peer) {
  const Identity& own = shared_.context.identity();
  if (peer.job != own.self.job || !shared_.may_use_tcp) return;
  const int speaker = own.placement.node_count() > 1 ? own.placement.rank_at(1, 0) : 1;
  if (own.self.rank != speaker && !shared_.context.address_of({peer.job, 0}, transport_name)) return;
  shared_.control.print_once(
      "slow path", fmt::format("rank {} can use no RDMA port, so its traffic takes TCP, which is slower. "
                               "`weft info` on its host shows why.",
                               peer.rank));
}

bool VerbsTransport::poll(Sink& sink) try {
  shared_.sink = &sink;
  const PostBatch::Hold hold(shared_.batch);
  bool worked = poll_rails();
  shared_.batch.post();
  worked |= poll_rarely(shared_.context.scheduler().now());
  if (!worked && !shared_.needs_advance) return false;
  advance_links();
  VerbsLink::share_slots(shared_);
  return true;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("RDMA");
}

bool VerbsTransport::poll_rails() {
  bool worked = false;
  for (const auto& rail : shared_.rails) {
    worked |= rail->poll_completions();
    // A link that waits for a slot may wait for these queue pairs.
    if (rail->draining_pairs() > 0 && !shared_.slots.queued.empty()) next_control_ = next_events_ = 0;
    if (!rail->take_failure()) continue;
    // The real cause may follow the flushed completions, be an adapter event, or be the peer's exit.
    while (rail->poll_completions()) continue;
    next_control_ = next_events_ = 0;
  }
  return worked;
}

bool VerbsTransport::poll_rarely(os::Nanoseconds now) {
  if (shared_.control.take_activity()) busy_control_until_ = now + busy_control_time;
  if (now < next_control_ && now >= busy_control_until_) return false;
  next_control_ = now + control_interval;
  bool worked = shared_.control.poll();
  if (worked) busy_control_until_ = now + busy_control_time;
  if (now < next_events_) return worked;

  next_events_ = now + event_interval;
  for (const auto& rail : shared_.rails) {
    worked |= rail->poll_events();
    worked |= rail->destroy_drained_pairs(now);
  }
  shared_.registrations.forget_changed();
  if (!links_.empty() && !has_reported_limit_) report_small_limit();
  if (now < next_tick_) return worked;

  next_tick_ = now + tick;
  for (auto& [key, link] : links_) link->on_tick();
  ConnectionSlots& slots = shared_.slots;
  if (++ticks_ % ticks_a_second == 0 && !std::exchange(slots.was_refused, false))
    slots.limit = std::min(slots.limit + 1, slots.most);
  return worked || !slots.queued.empty();
}

void VerbsTransport::advance_links() {
  shared_.needs_advance = false;
  if (shared_.busy.empty()) return;
  // A link leaves the list before it advances, so that a request_advance() meanwhile puts it back.
  for (const VerbsLink* last = &shared_.busy.back();;) {
    VerbsLink& link = shared_.busy.pop_front();
    if (!link.advance() && !shared_.busy.holds(link)) shared_.busy.push_back(link);
    if (&link == last) return;
  }
}

void VerbsTransport::report_small_limit() {
  const bool is_tight = shared_.rails.front()->budget.is_tight;
  if (!locked_memory_ || !(is_tight || shared_.registrations.has_hit_limit())) return;
  has_reported_limit_ = true;
  shared_.control.print_once(
      "locked memory",
      fmt::format("locked memory is limited to {} KiB on {}, so large messages are copied through small "
                  "buffers, which is slower. `ulimit -l unlimited` on every node lifts the limit.",
                  *locked_memory_ / KiB, shared_.address.host));
}

bool VerbsTransport::prepare_to_sleep(Wakeup& wakeup) {
  // The control connections come first, because their woke() is called in any case.
  if (!shared_.control.prepare_to_sleep(wakeup) || shared_.needs_advance) return false;
  if (!links_.empty()) wakeup.sleep_at_most(tick);
  return std::ranges::all_of(shared_.rails, [&](const auto& rail) { return rail->prepare_to_sleep(wakeup); });
}

void VerbsTransport::woke() {
  shared_.control.woke();
  bool has_completions = false;
  for (const auto& rail : shared_.rails) has_completions |= rail->woke();
  if (!has_completions) next_control_ = next_events_ = 0;
}

bool VerbsTransport::close() try {
  next_control_ = 0;
  bool are_flushed = true;
  for (auto& [key, link] : links_) are_flushed &= link->is_flushed();
  if (!are_flushed) return false;
  for (auto& [key, link] : links_) link->set_closed(true);
  return shared_.control.close();
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("RDMA");
}

void VerbsTransport::reopen() {
  shared_.control.reopen();
  for (auto& [key, link] : links_) link->set_closed(false);
}

std::vector<Traffic> VerbsTransport::traffic() const {
  std::vector<Traffic> all;
  for (const auto& rail : shared_.rails) all.push_back(rail->traffic);
  if (shared_.tcp_traffic.messages > 0) all.push_back(shared_.tcp_traffic);
  return all;
}

void refuse_impossible_queue(const RdmaPort& port, const Settings& settings) {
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
  std::vector<RdmaPort> ports = find_ports(context.settings());
  why_not = explain_no_port(ports);
  if (std::ranges::none_of(ports, &RdmaPort::is_usable)) return nullptr;
  choose_ports(ports, place_of(context.identity()));
  for (const RdmaPort& port : ports)
    if (port.is_usable()) refuse_impossible_queue(port, context.settings());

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
