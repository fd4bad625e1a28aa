#include "transport/ofi/link.hpp"

#include <cstring>

#include "base/keyed_hash.hpp"

namespace weft::ofi {
namespace {

constexpr Size least_direct = 64 * KiB;
// The limit on buffers in use, receives included. Control packets may exceed it, or two ranks could deadlock.
constexpr Size most_packets = 1024;

Limits limits_of(const SharedState& shared) {
  const OfiEndpoint& endpoint = shared.endpoint;
  const auto payload = static_cast<Size>(
      std::min<std::size_t>(PacketHead::most_bytes, endpoint.largest_send()) - sizeof(PacketHead));
  const Size direct = endpoint.pins_pages() ? shared.registrations.least_direct(least_direct) : least_direct;
  return {.eager = payload, .message = payload, .direct = endpoint.info().caps & FI_RMA ? direct : 0};
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace

std::string SharedState::address() const {
  return fmt::format("{}\n{}\n{}", endpoint.info().fabric_attr->prov_name, context.identity().host,
                     endpoint.name());
}

std::uint64_t token_for(ProcessId sender, std::string_view secret) {
  return keyed_hash(key_from(secret), bytes_of(sender));
}

OfiLink::OfiLink(SharedState& shared, ProcessId remote) : Link(remote, limits_of(shared)), shared_(shared) {}

bool OfiLink::set_address(std::string_view address, std::uint64_t token) {
  if (take_line(address) != shared_.endpoint.info().fabric_attr->prov_name) return false;
  host_ = take_line(address);
  destination_ = shared_.endpoint.resolve(address);
  token_ = token;
  return knows_peer();
}

Sent OfiLink::try_send(const Header& header, Bytes payload) {
  if (reserve_and_commit(*this, header, payload)) return Sent::yes;
  return failed_ ? Sent::failed : Sent::full;
}

std::byte* OfiLink::reserve(Size) try {
  if (failed_) return nullptr;
  const bool may_send = send_hello() && has_credit();
  const bool has_memory = shared_.packets.in_use() < most_packets;
  if (!has_memory && !is_linked()) shared_.awaiting_buffers.push_back(*this);
  reserved_ = may_send && has_memory ? take_packet() : nullptr;
  wants_space_ = !reserved_;
  return reserved_ ? reserved_->data + sizeof(PacketHead) : nullptr;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("libfabric");
}

void OfiLink::commit(const Header& header, Size size) try {
  if (has_exited_) return shared_.packets.put_back(*reserved_);
  sent_in_ = shared_.epoch;
  must_send_closing_ = true;
  post(*reserved_, PacketHead::Kind::message, header, size);
  ++shared_.traffic.messages;
  shared_.traffic.bytes += size;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("libfabric");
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
  if (failed_ || limits.direct == 0 || !shared_.transfers.start(whole, key, done)) return false;
  shared_.traffic.bytes += std::ssize(local);
  return true;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("libfabric");
}

Operation* OfiLink::take_packet() {
  Operation* operation = shared_.packets.take(shared_.endpoint);
  if (!operation && !is_linked()) shared_.awaiting_buffers.push_back(*this);
  return operation;
}

bool OfiLink::send_hello() {
  if (has_sent_hello_) return true;
  const auto secret = shared_.context.secret_of(shared_.context.identity().self.job);
  const std::uint64_t reply_token = token_for(peer, secret.value_or(""));
  const std::string address = shared_.address();
  return has_sent_hello_ =
             send_control(PacketHead::Kind::hello, {{reply_token}}, std::as_bytes(std::span(address)));
}

bool OfiLink::send_control(PacketHead::Kind kind, const Header& header, Bytes payload) {
  Operation* operation = take_packet();
  if (!operation) return false;
  std::copy(payload.begin(), payload.end(), operation->data + sizeof(PacketHead));
  post(*operation, kind, header, std::ssize(payload));
  return true;
}

void OfiLink::post(Operation& operation, PacketHead::Kind kind, const Header& header, Size size) {
  assert(knows_peer() && size <= limits.message);
  const ProcessId self = shared_.context.identity().self;
  new (operation.data) PacketHead{token_, self, kind, sequencer_.next_to_send, credit_.report(), header};
  if (kind != PacketHead::Kind::credit) credit_.sent = ++sequencer_.next_to_send;
  ++in_flight_;
  operation.kind =
      kind == PacketHead::Kind::closing ? Operation::Kind::confirmed_send : Operation::Kind::send;
  operation.size = sizeof(PacketHead) + size;
  operation.destination = *destination_;
  operation.owner = this;
  shared_.endpoint.post(operation);
}

void OfiLink::on_packet(const PacketHead& packet, Bytes whole, Sink& sink) {
  if (failed_) return;
  credit_.on_report(packet.consumed);
  if (packet.kind != PacketHead::Kind::credit)
    sequencer_.receive(packet.number, whole, [&](Bytes due) { deliver(due, sink); });
  advance(sink);
}

void OfiLink::deliver(Bytes whole, Sink& sink) {
  const auto packet = load_unaligned<PacketHead>(whole.data());
  const Bytes payload = whole.subspan(sizeof packet);
  const std::string_view text(reinterpret_cast<const char*>(payload.data()), payload.size());
  if (!knows_peer() && (packet.kind != PacketHead::Kind::hello || !set_address(text, packet.header.words[0])))
    return;
  ++credit_.consumed;
  if (packet.kind == PacketHead::Kind::closing) peer_closed_in_ = packet.header.words[0];
  if (packet.kind != PacketHead::Kind::message) return;
  peer_closed_in_ = 0;
  must_send_closing_ = true;
  sink.on_message(*this, packet.header, payload);
}

void OfiLink::advance(Sink& sink) {
  if (!failed_ && !has_exited_ && credit_.is_report_due(window)) send_control(PacketHead::Kind::credit);
  if (wants_space_ && has_credit()) {
    wants_space_ = false;
    sink.on_space(*this);
  }
}

void OfiLink::on_sent(int error, Sink& sink) {
  assert(in_flight_ > 0);
  --in_flight_;
  checks_without_progress_ = 0;
  has_exited_ |= error != 0 && (peer_closed_in_ != 0 || closed_in_ == shared_.epoch);
  if (error == 0 || has_exited_ || std::exchange(failed_, true)) return;
  wants_space_ = false;
  sink.on_failure(*this,
                  Error(ErrorClass::proc_aborted,
                        fmt::format("a send {} failed: {}. That rank has died, or the fabric between the "
                                    "hosts is broken; FI_LOG_LEVEL=warn shows the provider's view.",
                                    both_ends(), shared_.endpoint.error_text(error))));
}

void OfiLink::check_progress() {
  constexpr int warning_seconds = 10;
  if (in_flight_ == 0 || failed_ || may_abandon_sends() || ++checks_without_progress_ != warning_seconds)
    return;
  say(fmt::format(
      "no send {} has got through for {} s. Unless that rank is stopped, it has ended or the fabric does not "
      "reach it; WEFT_TRANSPORTS=shm,tcp avoids the fabric. Still trying.",
      both_ends(), warning_seconds));
}

std::string OfiLink::both_ends() const {
  const Identity& self = shared_.context.identity();
  return fmt::format("from rank {} on {} to rank {} on {} over libfabric ({})", self.self.rank, self.host,
                     peer.rank, host_, shared_.traffic.rail);
}

// True if the peer has closed and has no use for what is still in flight. A close in an earlier epoch does
// not cover this epoch's messages: the peer has yet to start the session that receives them. Another job's
// epochs cannot be compared with this one's.
bool OfiLink::may_abandon_sends() const {
  return peer_closed_in_ != 0 &&
         (peer_closed_in_ >= sent_in_ || peer.job != shared_.context.identity().self.job);
}

// The closing packet completes once the peer's provider has it, and with it all earlier packets, since sends
// are ordered. A peer that computes confirms it from its progress thread; a stopped peer is waited for.
bool OfiLink::close() {
  if (failed_ || has_exited_) return true;
  if (must_send_closing_) {
    if (!send_hello() || !send_control(PacketHead::Kind::closing, {{shared_.epoch}})) return false;
    must_send_closing_ = false;
    closed_in_ = shared_.epoch;
  }
  return in_flight_ == 0 || closed_in_ != shared_.epoch || may_abandon_sends();
}

}  // namespace weft::ofi
