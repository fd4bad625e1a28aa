#include "transport/ofi/ofi.hpp"

#include <cstring>

#include "os/thread.hpp"
#include "transport/ofi/link.hpp"

namespace weft::ofi {
namespace {

constexpr std::size_t posted_receives = 96;
constexpr std::string_view not_needed =
    "this host has no Omni-Path, EFA or Slingshot adapter, and WEFT_OFI_PROVIDER is not set";

// Restores the program's signal handlers, since the PSM libraries install their own as they load.
class SignalHandlersKept : NonMovable {
 public:
  SignalHandlersKept() {
    for (int signal = 1; signal < std::ssize(handlers_); ++signal)
      ::sigaction(signal, nullptr, &handlers_[signal]);
  }
  ~SignalHandlersKept() {
    for (int signal = 1; signal < std::ssize(handlers_); ++signal) {
      struct sigaction now {};
      ::sigaction(signal, nullptr, &now);
      if (now.sa_handler != handlers_[signal].sa_handler) ::sigaction(signal, &handlers_[signal], nullptr);
    }
  }

 private:
  std::array<struct sigaction, 32> handlers_{};
};

class OfiTransport final : public Transport {
 public:
  explicit OfiTransport(TransportContext& context);

  std::string_view name() const override { return "ofi"; }
  std::string address() const override { return shared_.address(); }
  Link* connect(ProcessId peer) override;
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  void woke() override { shared_.endpoint.woke(); }
  std::optional<RemoteKey> expose(MutableBytes memory) override;
  void withdraw(const RemoteKey& key) override;
  bool close() override;
  void reopen() override {
    ++shared_.epoch;
    linger_until_ = 0;
  }
  std::vector<Traffic> traffic() const override { return {shared_.traffic}; }

 private:
  struct KnownPeer {
    KnownPeer(SharedState& shared, ProcessId id) : link(shared, id) {}
    OfiLink link;
    std::optional<std::uint64_t> token;  // that the peer's packets carry, once one has been verified
  };

  void on_received(Bytes bytes, Sink& sink);
  void on_sent(const Outcome& outcome, Sink& sink);
  OfiLink* admit(const PacketHead& packet);

  SharedState shared_;
  std::map<ProcessId, KnownPeer> peers_;
  std::vector<Outcome> outcomes_;
  Size exposures_ = 0;
  os::Nanoseconds next_check_ = 0, linger_until_ = 0, idle_since_ = 0;
  bool has_worked_ = true;  // since the last sleep
};

OfiTransport::OfiTransport(TransportContext& context) : shared_(context) {
  shared_.traffic.rail = name_of(shared_.endpoint.info());
  const auto take = [&]() -> Operation& {
    if (Operation* operation = shared_.packets.take(shared_.endpoint)) return *operation;
    fail(ErrorClass::no_mem, "libfabric cannot register its buffers; raise `ulimit -l`");
  };
  for (std::size_t i = 0; i < std::min(posted_receives, shared_.endpoint.info().rx_attr->size); ++i) {
    Operation& operation = take();
    operation.kind = Operation::Kind::receive;
    operation.size = PacketHead::most_bytes;
    shared_.endpoint.post(operation);
  }
  // Sends wait for a free buffer when no more can be registered, so there must be one to wait for.
  shared_.packets.put_back(take());
}

Link* OfiTransport::connect(ProcessId peer) {
  OfiLink& link = peers_.try_emplace(peer, shared_, peer).first->second.link;
  if (link.knows_peer()) return &link;
  const auto address = shared_.context.address_of(peer, name());
  const auto secret = shared_.context.secret_of(peer.job);
  if (!address || !secret) return nullptr;
  return link.set_address(*address, token_for(shared_.context.identity().self, *secret)) ? &link : nullptr;
}

bool OfiTransport::poll(Sink& sink) try {
  outcomes_.clear();
  shared_.registrations.forget_changed();
  shared_.endpoint.collect(outcomes_);
  for (const Outcome& outcome : outcomes_) {
    Operation& operation = *outcome.operation;
    if (operation.kind == Operation::Kind::send || operation.kind == Operation::Kind::confirmed_send) {
      on_sent(outcome, sink);
    } else if (operation.kind == Operation::Kind::receive) {
      // A receive fails for an outsider's oversized message, or for a dying peer, which a send will reveal.
      if (outcome.error == 0) on_received({operation.data, std::min(outcome.received, operation.size)}, sink);
      shared_.endpoint.post(operation);
    } else {
      shared_.transfers.on_outcome(outcome);
    }
  }
  has_worked_ |= !outcomes_.empty();
  return !outcomes_.empty();
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("libfabric");
}

void OfiTransport::on_sent(const Outcome& outcome, Sink& sink) {
  OfiLink& link = *static_cast<OfiLink*>(outcome.operation->owner);
  shared_.packets.put_back(*outcome.operation);
  link.on_sent(outcome.error, sink);
  // A link may leave the free buffer unused, so all waiting links are told of it.
  List<OfiLink> waiting;
  while (!shared_.awaiting_buffers.empty()) waiting.push_back(shared_.awaiting_buffers.pop_front());
  while (!waiting.empty()) waiting.pop_front().advance(sink);
}

void OfiTransport::on_received(Bytes bytes, Sink& sink) {
  if (bytes.size() < sizeof(PacketHead)) return;
  const auto packet = load_unaligned<PacketHead>(bytes.data());
  if (OfiLink* link = admit(packet)) link->on_packet(packet, bytes, sink);
}

OfiLink* OfiTransport::admit(const PacketHead& packet) {
  const auto known = peers_.find(packet.from);
  if (known != peers_.end() && known->second.token == packet.token) return &known->second.link;
  const auto secret = shared_.context.secret_of(shared_.context.identity().self.job);
  if (!secret || packet.token != token_for(packet.from, *secret)) return nullptr;
  KnownPeer& peer = peers_.try_emplace(packet.from, shared_, packet.from).first->second;
  peer.token = packet.token;
  return &peer.link;
}

bool OfiTransport::prepare_to_sleep(Wakeup& wakeup) {
  const os::Nanoseconds now = shared_.context.scheduler().now();
  if (now >= next_check_) {
    next_check_ = now + os::second;
    for (auto& entry : peers_) entry.second.link.check_progress();
  }
  // The descriptors of psm2 and psm3 signal only what a poll has found. With a fixed limit, two ranks could
  // each sleep through the other's message in turn. So the limit is a fraction of the idle time.
  if (std::exchange(has_worked_, false)) idle_since_ = now;
  const os::Nanoseconds shortest = wakeup.is_for_progress_thread ? os::millisecond : 250 * os::microsecond;
  wakeup.sleep_at_most(std::max((now - idle_since_) / 8, shortest));
  // A provider that moves transfers in software may need calls at both ends, and not say so.
  if (exposures_ > 0 || !shared_.transfers.empty()) wakeup.sleep_at_most(os::millisecond);
  return shared_.endpoint.prepare_to_sleep(wakeup);
}

std::optional<RemoteKey> OfiTransport::expose(MutableBytes memory) {
  const auto key =
      shared_.endpoint.info().caps & FI_RMA ? shared_.registrations.expose(memory) : std::nullopt;
  exposures_ += key.has_value();
  return key;
}

void OfiTransport::withdraw(const RemoteKey& key) {
  --exposures_;
  shared_.registrations.withdraw(key);
}

bool OfiTransport::close() try {
  bool closed = shared_.transfers.empty();
  for (auto& entry : peers_) closed &= entry.second.link.close();
  if (!closed || peers_.empty()) return closed;
  // The provider may still have to confirm a peer's closing packet, or send one that was not waited for.
  const os::Nanoseconds now = shared_.context.scheduler().now();
  if (linger_until_ == 0) linger_until_ = now + 20 * os::millisecond;
  return now >= linger_until_;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("libfabric");
}

bool is_needed(const Settings& settings) {
  const auto is_ofi_or_shm = [](const std::string& name) { return name == "ofi" || name == "shm"; };
  return !settings.ofi_provider.empty() || std::ranges::all_of(settings.transports, is_ofi_or_shm) ||
         find_adapter_kind();
}

}  // namespace
}  // namespace weft::ofi

std::string weft::describe_ofi(const Settings& settings) {
  if (!ofi::is_needed(settings)) fail(ErrorClass::other, "{}", ofi::not_needed);
  const ofi::SignalHandlersKept kept;
  std::string names;
  for (const ofi::Info& domain : ofi::find_domains(ofi::Library(), settings))
    names += (names.empty() ? "" : ", ") + ofi::name_of(*domain);
  return names;
}

std::unique_ptr<weft::Transport> weft::open_ofi(TransportContext& context, std::string& why_not) {
  if (!ofi::is_needed(context.settings())) {
    why_not = ofi::not_needed;
    return nullptr;
  }
  try {
    const os::SignalsBlocked inherited;  // by the provider's threads
    const ofi::SignalHandlersKept kept;
    return std::make_unique<ofi::OfiTransport>(context);
  } catch (const Error& error) {
    if (!context.settings().ofi_provider.empty()) throw;
    why_not = error.message();
    return nullptr;
  }
}
