#include "transport/ofi/link.hpp"

#include <algorithm>
#include <cstring>

#include "base/keyed_hash.hpp"

namespace weft::ofi {
namespace {

constexpr Size most_payload = Packet::most_bytes - Size{sizeof(Packet)};
// Receives included. Receipts and greetings may go beyond it, or two starved ranks could stall each other.
constexpr Size most_packets = 1024;

Limits limits_of(const fi_info& info) {
  return {.eager = most_payload, .message = most_payload, .direct = info.caps & FI_RMA ? 64 * KiB : 0};
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace

std::string Hub::address() const {
  return fmt::format("{}\n{}\n{}", port.info().fabric_attr->prov_name, context.identity().host, port.name());
}

std::string Hub::rail() const { return name_of(port.info()); }

std::uint64_t ticket_for(ProcessId sender, std::string_view secret) {
  return keyed_hash(key_from(secret), bytes_of(sender));
}

OfiLink::OfiLink(Hub& hub, ProcessId remote) : Link(remote, limits_of(hub.port.info())), hub_(hub) {}

bool OfiLink::learn(std::string_view address, std::uint64_t ticket) {
  if (take_line(address) != hub_.port.info().fabric_attr->prov_name) return false;
  host_ = take_line(address);
  destination_ = hub_.port.resolve(address);
  ticket_ = ticket;
  return knows_peer();
}

Sent OfiLink::try_send(const Header& header, Bytes payload) {
  std::byte* place = reserve(std::ssize(payload));
  if (!place) return failed_ ? Sent::failed : Sent::full;
  std::copy(payload.begin(), payload.end(), place);
  commit(header, std::ssize(payload));
  return Sent::yes;
}

std::byte* OfiLink::reserve(Size) try {
  if (failed_) return nullptr;
  const bool may_send = greet() && has_credit();
  const bool has_memory = hub_.packets.in_use() < most_packets;
  if (!has_memory && !is_linked()) hub_.starved.push_back(*this);
  reserved_ = may_send && has_memory ? take_packet() : nullptr;
  wants_room_ = !reserved_;
  return reserved_ ? reserved_->data + sizeof(Packet) : nullptr;
} catch (const std::exception&) {
  hub_.context.end_job_for_exception("libfabric");
}

void OfiLink::commit(const Header& header, Size size) try {
  if (has_exited_) return hub_.packets.give_back(*reserved_);
  sent_in_ = hub_.epoch;
  owes_goodbye_ = true;
  post(*reserved_, Packet::Kind::message, header, size);
  ++hub_.traffic.messages;
  hub_.traffic.bytes += size;
} catch (const std::exception&) {
  hub_.context.end_job_for_exception("libfabric");
}

bool OfiLink::read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) {
  return transfer(Operation::Kind::read, into, address, key, done);
}

bool OfiLink::write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) {
  return transfer(Operation::Kind::write, from, address, key, done);
}

bool OfiLink::transfer(Operation::Kind kind, Bytes local, std::uint64_t address, const RemoteKey& key,
                       Completion& done) try {
  const Operation whole{.kind = kind,
                        .data = const_cast<std::byte*>(local.data()),
                        .size = local.size(),
                        .destination = *destination_,
                        .remote_address = address};
  if (failed_ || limits.direct == 0 || !hub_.transfers.start(hub_.port, whole, key, done)) return false;
  hub_.traffic.bytes += std::ssize(local);
  return true;
} catch (const std::exception&) {
  hub_.context.end_job_for_exception("libfabric");
}

Operation* OfiLink::take_packet() {
  Operation* operation = hub_.packets.take(hub_.port);
  if (!operation && !is_linked()) hub_.starved.push_back(*this);
  return operation;
}

bool OfiLink::greet() {
  if (sent_ > 0) return true;
  const auto secret = hub_.context.secret_of(hub_.context.identity().self.job);
  const std::uint64_t reply_ticket = ticket_for(peer, secret.value_or(""));
  const std::string address = hub_.address();
  return send_control(Packet::Kind::hello, {{reply_ticket}}, std::as_bytes(std::span(address)));
}

bool OfiLink::send_control(Packet::Kind kind, const Header& header, Bytes payload) {
  Operation* operation = take_packet();
  if (!operation) return false;
  std::copy(payload.begin(), payload.end(), operation->data + sizeof(Packet));
  post(*operation, kind, header, std::ssize(payload));
  return true;
}

void OfiLink::post(Operation& operation, Packet::Kind kind, const Header& header, Size size) {
  const Packet packet{ticket_, hub_.context.identity().self, kind, static_cast<std::uint32_t>(sent_), taken_,
                      header};
  std::memcpy(operation.data, &packet, sizeof packet);
  sent_ += kind != Packet::Kind::receipt;
  taken_reported_ = taken_;
  ++in_flight_;
  operation.kind = kind == Packet::Kind::goodbye ? Operation::Kind::confirmed_send : Operation::Kind::send;
  operation.size = sizeof packet + size;
  operation.destination = *destination_;
  operation.owner = this;
  hub_.port.post(operation);
}

void OfiLink::on_packet(const Packet& packet, Bytes payload, Sink& sink) {
  if (failed_) return;
  taken_by_peer_ = std::clamp(packet.taken, taken_by_peer_, sent_);
  if (packet.kind != Packet::Kind::receipt) {
    const std::uint32_t ahead = packet.number - static_cast<std::uint32_t>(taken_);
    if (ahead == 0)
      deliver(packet, payload, sink);
    else if (static_cast<std::int32_t>(ahead) > 0)
      early_[packet.number] = {packet, {payload.begin(), payload.end()}};
    while (const auto next = early_.extract(static_cast<std::uint32_t>(taken_)))
      deliver(next.mapped().first, next.mapped().second, sink);
  }
  catch_up(sink);
}

void OfiLink::deliver(const Packet& packet, Bytes payload, Sink& sink) {
  const std::string_view text(reinterpret_cast<const char*>(payload.data()), payload.size());
  if (!knows_peer() && (packet.kind != Packet::Kind::hello || !learn(text, packet.header.words[0]))) return;
  ++taken_;
  if (packet.kind == Packet::Kind::goodbye) peer_closed_in_ = packet.header.words[0];
  if (packet.kind != Packet::Kind::message) return;
  peer_closed_in_ = 0;
  owes_goodbye_ = true;
  sink.on_message(*this, packet.header, payload);
}

void OfiLink::catch_up(Sink& sink) {
  if (!failed_ && !has_exited_ && taken_ - taken_reported_ >= window / 2) send_control(Packet::Kind::receipt);
  if (wants_room_ && has_credit()) {
    wants_room_ = false;
    sink.on_room(*this);
  }
}

void OfiLink::on_sent(int error, Sink& sink) {
  --in_flight_;
  checks_without_progress_ = 0;
  has_exited_ |= error != 0 && (peer_closed_in_ != 0 || closed_in_ == hub_.epoch);
  if (error == 0 || has_exited_ || std::exchange(failed_, true)) return;
  wants_room_ = false;
  sink.on_failure(*this,
                  Error(ErrorClass::proc_aborted,
                        fmt::format("a send {} failed: {}. That rank has died, or the fabric between the "
                                    "hosts is broken; FI_LOG_LEVEL=warn shows the provider's view.",
                                    both_ends(), hub_.port.error_text(error))));
}

void OfiLink::check_progress() {
  constexpr int patience = 10;
  if (in_flight_ == 0 || failed_ || may_abandon_sends() || ++checks_without_progress_ != patience) return;
  say(fmt::format(
      "no send {} has got through for {} s. Unless that rank is stopped, it has ended or the fabric does not "
      "reach it; WEFT_TRANSPORTS=shm,tcp avoids the fabric. Still trying.",
      both_ends(), patience));
}

std::string OfiLink::both_ends() const {
  const Identity& self = hub_.context.identity();
  return fmt::format("from rank {} on {} to rank {} on {} over libfabric ({})", self.self.rank, self.host,
                     peer.rank, host_, hub_.rail());
}

// True if the peer has closed and has no use for what is still on its way. A goodbye from an earlier epoch
// does not cover this epoch's messages: the peer has yet to start the session that receives them.
// Another job's epochs cannot be compared with this one's.
bool OfiLink::may_abandon_sends() const {
  return peer_closed_in_ != 0 &&
         (peer_closed_in_ >= sent_in_ || peer.job != hub_.context.identity().self.job);
}

// The goodbye completes once the peer's provider has it, and sends are ordered, so the provider then has all
// earlier packets too. A peer that computes confirms it from its progress thread; a stopped one is waited
// for.
bool OfiLink::close() {
  if (failed_ || has_exited_) return true;
  if (owes_goodbye_) {
    if (!greet() || !send_control(Packet::Kind::goodbye, {{hub_.epoch}})) return false;
    owes_goodbye_ = false;
    closed_in_ = hub_.epoch;
  }
  return in_flight_ == 0 || closed_in_ != hub_.epoch || may_abandon_sends();
}

}  // namespace weft::ofi
