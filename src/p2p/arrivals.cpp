// The Messenger as the transports' sink: what arrives from peers.
#include "base/copy_bytes.hpp"
#include "datatype/cursor.hpp"
#include "p2p/messenger.hpp"

namespace weft {
namespace {

// A shorter payload is copied aside for less than the link would lose without its room.
constexpr Size least_left_with_link = 2 * KiB;

Pattern pattern_of(const Envelope& envelope) { return {envelope.context, envelope.source, envelope.tag}; }

Status status_of(const Envelope& envelope, Size size) {
  return {envelope.source, envelope.tag, size, envelope.signature};
}

[[gnu::noinline]] void unpack_into(const Buffer& into, const std::byte* data, Size size) {
  Cursor(into).unpack(data, size);
}

}  // namespace

[[gnu::flatten]] void Messenger::on_message(Link& from, const Header& header, Bytes payload) {
  Peer& peer = peers_.at(from);
  if (kind_of(header) != MessageKind::eager) [[unlikely]]
    return on_other(peer, header, payload);

  const Envelope envelope = envelope_of(header);
  const auto size = static_cast<Size>(payload.size());
  ReceiveRequest* request = peer.receiving;
  if (request) [[unlikely]]
    peer.receiving = nullptr;
  else
    request = take_posted(pattern_of(envelope));
  expects_more_ = !request || !posted_.empty();
  if (request) [[likely]]
    deliver_eager(*request, peer, status_of(envelope, size), payload.data());
  else
    keep(peer, header, size, payload);
}

std::byte* Messenger::receive_buffer(Link& from, const Header& header, Size size) {
  Peer& peer = peers_.at(from);
  lands_cold_ = false;
  switch (const MessageKind kind = kind_of(header)) {
    case MessageKind::eager: {
      peer.receiving = take_posted(pattern_of(std::bit_cast<Envelope>(header)));
      if (!peer.receiving) return nullptr;
      peer.receiving->accept(peer, status_of(std::bit_cast<Envelope>(header), size));
      lands_cold_ = peer.receiving->is_cold;
      const Buffer& into = peer.receiving->buffer;
      return into.is_contiguous() && size <= into.size() ? into.start() : nullptr;
    }
    case MessageKind::piece: {
      const auto piece = std::bit_cast<Notice>(header);
      const ReceiveRequest* request = rendezvous_.receive_for(peer, piece, size);
      if (!request || !request->buffer.is_contiguous()) return nullptr;
      lands_cold_ = request->is_cold;
      return Buffer::displace(request->buffer.start(), piece.amount);
    }
    case MessageKind::window:
    case MessageKind::watch:
      return service_slot(kind) ? service_slot(kind)->receive_buffer(peer, header, size) : nullptr;
    default: return nullptr;
  }
}

inline void Messenger::deliver_eager(ReceiveRequest& request, Peer& from, const Status& message,
                                     const std::byte* data) {
  const Size fitting = request.accept(from, message);
  const Buffer& into = request.buffer;
  if (!into.is_contiguous()) [[unlikely]]
    unpack_into(into, data, fitting);
  else if (data != into.start())
    copy_bytes(into.start(), data, fitting);

  from.owed += cost_of(message.bytes);
  if (from.owed * 4 >= peers_.allowance()) [[unlikely]]
    return_credit(from);
  request.complete();
}

void Messenger::deliver(ReceiveRequest& request, const Message& message) {
  Peer& from = *message.sender;
  if (message.is_offer)
    accept_offer(request, from, message.status(), read_payload<Offer>(message.payload()));
  else
    deliver_eager(request, from, message.status(), message.payload().data());
  if (message.is_kept_by_link()) from.link.give_back(message.payload());
}

void Messenger::accept_offer(ReceiveRequest& request, Peer& from, const Status& message, const Offer& offer) {
  // The sender may have offered only for want of the credit that is still held back here.
  if (from.owed > 0 && offer.size <= from.link.limits.eager) return_credit(from);
  rendezvous_.accept(request, offer, request.accept(from, message));
}

[[gnu::noinline]] void Messenger::return_credit(Peer& to) {
  peers_.send(to, notice(MessageKind::credit, {}, std::exchange(to.owed, 0)));
}

[[gnu::noinline]] void Messenger::keep(Peer& from, const Header& header, Size size, Bytes payload) {
  const auto envelope = std::bit_cast<Envelope>(header);
  const bool stays = std::ssize(payload) >= least_left_with_link && from.link.keep_payload();
  MessagePtr message = Message::make(pool_, &from, pattern_of(envelope), stays ? Bytes() : payload);
  if (stays) message->refer_to(payload);
  message->size = size;
  message->signature = envelope.signature;
  message->is_offer = envelope.kind == MessageKind::offer;
  unexpected_.push(std::move(message));
}

[[gnu::noinline]] void Messenger::on_other(Peer& from, const Header& header, Bytes payload) {
  expects_more_ = true;
  const auto message = std::bit_cast<Notice>(header);
  if (message.kind != MessageKind::watch) progress_.note_event();
  switch (message.kind) {
    case MessageKind::credit: from.credit += message.amount; return;
    case MessageKind::offer: return on_offer(from, std::bit_cast<Envelope>(header), payload);
    case MessageKind::withdraw: return on_withdraw(from, message.ticket);
    case MessageKind::window:
    case MessageKind::watch:
      if (Service* service = service_slot(message.kind)) service->on_message(from, header, payload);
      return;
    default: return rendezvous_.on_message(from, message, payload);
  }
}

void Messenger::on_offer(Peer& from, const Envelope& envelope, Bytes payload) {
  const auto offer = read_payload<Offer>(payload);
  if (offer.size < 0) reject_message("a negative size");
  if (ReceiveRequest* request = take_posted(pattern_of(envelope)))
    accept_offer(*request, from, status_of(envelope, offer.size), offer);
  else
    keep(from, to_header(envelope), offer.size, payload);
}

void Messenger::on_withdraw(Peer& from, Ticket ticket) {
  for (Message* message : unexpected_.all()) {
    if (message->sender != &from || !message->is_offer) continue;
    if (read_payload<Offer>(message->payload()).ticket != ticket) continue;
    unexpected_.take(*message);
    return peers_.send(from, notice(MessageKind::withdrawn, ticket));
  }
}

void Messenger::on_failure(Link& link, const Error& why) {
  Peer& peer = peers_.at(link);
  peers_.on_failure(peer, why);
  if (!first_lost_) first_lost_ = &peer;
  rendezvous_.on_failure(peer, why);

  const auto give_up = [&](ReceiveRequest& request) {
    request.set_error(why);
    request.complete();
  };
  if (peer.receiving) give_up(*std::exchange(peer.receiving, nullptr));
  for (PostedReceive* posted : posted_.all()) {
    auto& request = static_cast<ReceiveRequest&>(*posted);
    const auto rank = request.team->group->rank_of(peer.id());
    if (!rank || (request.pattern.source != *rank && request.pattern.source != any_source)) continue;
    posted_.remove(request);
    give_up(request);
  }
  for (Service* service : services_)
    if (service) service->on_failure(peer, why);
}

}  // namespace weft
