#include "sim/network/transport.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::sim {
namespace {

using Kind = Packet::Kind;

Size space_taken_by(Size payload) { return payload + Size{sizeof(Header)}; }

}  // namespace

SimLink::SimLink(SimTransport& transport, ProcessId remote)
    : Link(remote, transport.fabric_.resources.limits), transport_(transport) {}

bool SimLink::has_space() const {
  return in_flight_ < transport_.fabric_.resources.window && transport_.free_buffers_ > 0;
}

os::Nanoseconds SimLink::ready_time() {
  if (ready_time_ >= 0) return ready_time_;
  const int self = transport_.self_.rank;
  const SimTransport* other = transport_.fabric_.port_of(peer.rank).transport;
  if (other && other->has_link_to(self)) ready_time_ = other->links_.at(self).ready_time_;
  if (ready_time_ < 0) ready_time_ = transport_.fabric_.connect(self, peer.rank);
  return ready_time_;
}

bool SimLink::on_taken(Size size) {
  const Size window = transport_.fabric_.resources.window;
  const bool was_full = in_flight_ >= window;
  in_flight_ -= space_taken_by(size);
  return was_full && in_flight_ < window && is_linked();
}

Sent SimLink::try_send(const Header& header, Bytes payload) {
  if (reserve_and_commit(*this, header, payload)) return Sent::yes;
  return is_lost_ ? Sent::failed : Sent::full;
}

std::byte* SimLink::reserve(Size size) {
  if (size > limits.message)
    fail(ErrorClass::intern, "a message of {} bytes was given to a link that takes {}", size, limits.message);
  if (is_lost_) return nullptr;
  Fabric& fabric = transport_.fabric_;
  const bool refuses = fabric.faults.full && fabric.rng.one_in(8);
  if (refuses || !has_space()) {
    if (!is_linked()) transport_.blocked_.push_back(*this);
    if (refuses) transport_.notify_self(Kind::space, fabric.rng.of_any_scale(14));
    return nullptr;
  }
  transport_.reserved_ = Packet::make(Kind::message, transport_.self_.rank, peer.rank, size);
  return transport_.reserved_->payload();
}

void SimLink::commit(const Header& header, Size size) {
  Fabric& fabric = transport_.fabric_;
  Packet::Pointer message = std::move(transport_.reserved_);
  message->size = size;
  message->link = this;
  message->number = sent_++;
  message->header = header;
  in_flight_ += space_taken_by(size);
  ++transport_.sent_.messages;
  transport_.sent_.bytes += size;
  fabric.host.spend(fabric.handling_time(message->from, message->to, size));
  if (fabric.faults.delay && fabric.rng.one_in(16)) fabric.host.spend(fabric.rng.of_any_scale(21));
  fabric.host.on_sent(*message);
  const os::Nanoseconds now = fabric.host.now();
  last_front_ = fabric.transmit(std::move(message), now, std::max(last_front_, ready_time()));
  if (fabric.faults.pools) {
    --transport_.free_buffers_;
    transport_.notify_self(Kind::buffer, last_front_ - now);
  }
}

bool SimLink::read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) {
  return transport_.start_transfer(Kind::read, *this, {into.data(), address, key.words[0], &done},
                                   std::ssize(into));
}

bool SimLink::write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) {
  const SimTransport::RemoteAccess access{const_cast<std::byte*>(from.data()), address, key.words[0], &done};
  return transport_.start_transfer(Kind::write, *this, access, std::ssize(from));
}

SimTransport::SimTransport(Fabric& fabric, ProcessId self)
    : fabric_(fabric),
      self_(self),
      own_port_(fabric.port_of(self.rank)),
      free_buffers_(fabric.resources.send_buffers),
      free_ids_(fabric.resources.transfer_ids) {
  own_port_.transport = this;
}

SimTransport::~SimTransport() {
  own_port_.transport = nullptr;
  fabric_.detach(self_.rank, Fabric::Liveness::dead);
}

Link* SimTransport::connect(ProcessId peer) { return peer.job == self_.job ? &link_to(peer.rank) : nullptr; }

SimLink& SimTransport::link_to(int rank) {
  const auto [entry, is_new] = links_.try_emplace(rank, *this, ProcessId{self_.job, rank});
  if (is_new && fabric_.port_of(rank).liveness == Fabric::Liveness::dead)
    fabric_.report_loss(rank, self_.rank);
  return entry->second;
}

void SimTransport::notify_self(Kind kind, os::Nanoseconds delay) {
  fabric_.enqueue(Packet::make(kind, self_.rank, self_.rank), fabric_.host.now() + delay);
}

std::optional<RemoteKey> SimTransport::expose(MutableBytes memory) {
  if (!fabric_.host.stays_in_place(memory) || (fabric_.faults.registration && fabric_.rng.one_in(3)))
    return std::nullopt;
  exposed_[++last_key_] = memory;
  return RemoteKey{{last_key_}};
}

bool SimTransport::start_transfer(Kind kind, SimLink& link, const RemoteAccess& access, Size size) {
  if (link.is_lost_ || (fabric_.faults.registration && fabric_.rng.one_in(4))) return false;
  const int peer = link.peer.rank;
  Packet::Pointer transfer = kind == Kind::read ? Packet::make(kind, peer, self_.rank, sizeof access)
                                                : Packet::make(kind, self_.rank, peer, sizeof access);
  transfer->size = size;
  transfer->link = &link;
  std::memcpy(transfer->payload(), &access, sizeof access);
  sent_.bytes += size;
  fabric_.host.spend(fabric_.handling_time(self_.rank, peer, 0));
  waiting_for_ids_.push(0, std::move(transfer));
  start_waiting_transfers();
  return true;
}

void SimTransport::start_waiting_transfers() {
  for (; free_ids_ > 0 && waiting_for_ids_.next_time() != PacketQueue::never; --free_ids_) {
    Packet::Pointer transfer = waiting_for_ids_.pop();
    const os::Nanoseconds now = fabric_.host.now(), ready = transfer->link->ready_time();
    if (transfer->kind == Kind::read)
      fabric_.request(std::move(transfer), std::max(now, ready));
    else
      fabric_.transmit(std::move(transfer), now, ready);
  }
}

// The bytes are copied when the transfer completes, so a buffer that is reused too early gives wrong data.
bool SimTransport::perform(const Packet& transfer, const RemoteAccess& access) {
  const Fabric::RankPort& other = fabric_.port_of(transfer.link->peer.rank);
  if (other.liveness == Fabric::Liveness::dead || !other.transport) return false;
  if (fabric_.faults.registration && fabric_.rng.one_in(8)) return false;
  const auto region = other.transport->exposed_.find(access.key);
  if (region == other.transport->exposed_.end()) return false;
  const MutableBytes memory = region->second;
  const std::uint64_t offset = access.remote - reinterpret_cast<std::uintptr_t>(memory.data());
  if (offset > memory.size() || memory.size() - offset < static_cast<std::size_t>(transfer.size))
    return false;
  if (transfer.kind == Kind::read)
    std::memmove(access.local, memory.data() + offset, transfer.size);
  else
    std::memmove(memory.data() + offset, access.local, transfer.size);
  return true;
}

bool SimTransport::poll(Sink& sink) {
  const os::Nanoseconds now = fabric_.host.now();
  fabric_.advance(now);
  bool worked = false;
  for (; own_port_.inbox.next_time() <= now; worked = true) {
    const Packet::Pointer packet = own_port_.inbox.pop();
    switch (packet->kind) {
      case Kind::message: on_message(sink, *packet); break;
      case Kind::read:
      case Kind::write: on_transfer(*packet); break;
      case Kind::buffer: ++free_buffers_; [[fallthrough]];
      case Kind::space: report_space(sink); break;
      case Kind::loss: on_loss(sink, packet->from); break;
    }
  }
  return worked;
}

void SimTransport::on_message(Sink& sink, Packet& message) {
  SimLink& link = link_to(message.from);
  if (link.is_lost_) return fabric_.host.on_dropped(message);
  fabric_.host.spend(fabric_.handling_time(message.from, message.to, message.size));
  fabric_.host.on_delivered(message);
  fabric_.free_space(message, fabric_.host.now());
  sink.on_message(link, message.header, bytes_at(message.payload(), message.size));
}

void SimTransport::on_transfer(Packet& transfer) {
  RemoteAccess access{};
  std::memcpy(&access, transfer.payload(), sizeof access);
  const bool success = perform(transfer, access);
  fabric_.host.on_delivered(transfer);
  ++free_ids_;
  start_waiting_transfers();
  access.done->on_transferred(success);
}

void SimTransport::on_loss(Sink& sink, int dead) {
  SimLink& link = link_to(dead);
  link.is_lost_ = true;
  if (link.is_linked()) link.unlink();
  const std::string why =
      fmt::format("rank {} on {} has lost rank {} on {}, {}", self_.rank, Fabric::host_name(own_port_.node),
                  dead, Fabric::host_name(fabric_.port_of(dead).node), Fabric::cause_of_death);
  sink.on_failure(link, Error(ErrorClass::proc_aborted, why));
}

// Each link is reported once, since the sink may fill it again.
void SimTransport::report_space(Sink& sink) {
  List<SimLink> due;
  while (!blocked_.empty()) due.push_back(blocked_.pop_front());
  while (!due.empty()) {
    SimLink& link = due.pop_front();
    if (link.has_space())
      sink.on_space(link);
    else
      blocked_.push_back(link);
  }
}

bool SimTransport::prepare_to_sleep(Wakeup& wakeup) {
  const os::Nanoseconds wait = own_port_.inbox.next_time() - fabric_.host.now();
  wakeup.sleep_at_most(wait);
  return wait > 0;
}

bool SimTransport::close() {
  if (free_ids_ < fabric_.resources.transfer_ids) return false;
  fabric_.detach(self_.rank, Fabric::Liveness::closed);
  return true;
}

}  // namespace weft::sim
