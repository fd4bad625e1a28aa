// The Messenger as the transports' Sink: what arrives from peers.
//
// No exception leaves these functions. A message that cannot be handled, as for lack of memory, makes its
// sender a lost peer, so that every request that involves the peer ends in that error.
#include "p2p/endpoint.hpp"

namespace weft {

[[gnu::flatten]] void Messenger::on_message(Link& from, const Header& header, Bytes payload) noexcept {
  Peer* sender = peers_.on_link(from);
  if (!sender) [[unlikely]]
    return;
  Peer& peer = *sender;
  if (kind_of(header) != MessageKind::eager) [[unlikely]]
    return on_other(peer, header, payload);

  const Envelope envelope = envelope_of(header);
  ReceiveRequest* request = peer.receiving;
  if (request) [[unlikely]]
    end_receiving(peer);
  else
    request = take_posted(pattern_of(envelope));
  expects_more_ = !request || !posted_.empty();
  if (request) [[likely]]
    deliver_eager(*request, peer, status_of(envelope, std::ssize(payload)), payload.data());
  else
    on_unexpected(peer, header, payload);
}

std::byte* Messenger::receive_buffer(Link& from, const Header& header, Size size) noexcept {
  Peer* peer = peers_.on_link(from);
  if (!peer || peer->failure || peer->receiving) return nullptr;
  const MessageKind kind = kind_of(header);
  if (kind == MessageKind::eager) {
    const Envelope envelope = envelope_of(header);
    ReceiveRequest* request = peer->receiving = take_posted(pattern_of(envelope));
    if (request) ++receiving_count_;
    if (request) request->set_interrupted(false);
    if (!request || request->accept(*peer, status_of(envelope, size)) < size) return nullptr;
    const auto bytes = request->buffer.host_bytes();
    return bytes ? bytes->data() : nullptr;
  }
  std::byte* buffer = nullptr;
  peers_.try_or_lose(*peer, [&] {
    if (kind == MessageKind::fragment)
      buffer = receiver_.receive_buffer(*peer, std::bit_cast<ControlHeader>(header), size);
    else if (kind == MessageKind::window && service_for(kind))
      buffer = service_for(kind)->receive_buffer(*peer, header, size);
  });
  peer->is_filling_buffer = buffer != nullptr;
  return buffer;
}

inline void Messenger::deliver_eager(ReceiveRequest& request, Peer& from, const Status& message,
                                     const std::byte* data) {
  const Size fitting = request.accept(from, message);
  if (reinterpret_cast<std::uintptr_t>(data) != request.buffer.address())
    request.buffer.copy_in(0, data, fitting);
  flow_control_.on_consumed(from, message.bytes);
  request.complete();
}

void Messenger::deliver(ReceiveRequest& request, const Message& message, bool may_be_stale) noexcept {
  if (message.rendezvous) return RendezvousReceiver::match(message, request, may_be_stale);
  Peer& from = *message.sender;
  FlowControl::unhold(from, message.size);
  deliver_eager(request, from, message.status(), message.payload().data());
  if (message.is_kept_by_link()) from.link.give_back(message.payload());
}

[[gnu::noinline]] void Messenger::on_unexpected(Peer& from, const Header& header, Bytes payload) noexcept {
  if (!from.failure)
    peers_.try_or_lose(from, [&] {
      const Envelope envelope = envelope_of(header);
      const bool stays =
          std::ssize(payload) >= endpoint_.node_policy.kept_payload_min && from.link.keep_payload();
      MessagePtr message =
          Message::make(pool_, &from, pattern_of(envelope), envelope.signature, payload, stays);
      FlowControl::hold(from, message->size);
      unexpected_.push(std::move(message));
    });
  note_if_closed(envelope_of(header));
  // At once, or a later message could match the receive that is meant for this one.
  if (from.failure) handle_losses();
}

[[gnu::noinline]] void Messenger::on_other(Peer& from, const Header& header, Bytes payload) noexcept {
  expects_more_ = true;
  from.is_filling_buffer = false;
  const MessageKind kind = kind_of(header);
  if (kind != MessageKind::watch) progress_.note_event();
  if (kind < MessageKind::window && endpoint_.progress_thread.is_serving())
    endpoint_.progress_thread.on_message(from);
  if (!from.failure || kind == MessageKind::fragment || kind == MessageKind::written)
    peers_.try_or_lose(from, [&] { dispatch(from, header, payload); });
  if (!posted_.suspended.empty()) progress_.schedule(*this);
  if (from.failure) handle_losses();
}

void Messenger::dispatch(Peer& from, const Header& header, Bytes payload) {
  const auto message = std::bit_cast<ControlHeader>(header);
  switch (message.kind) {
    case MessageKind::credit: return sender_.on_credit(from, message.amount);
    case MessageKind::recall: return flow_control_.on_recall(from);
    case MessageKind::release: return flow_control_.on_release(from, message.amount);
    case MessageKind::rts:
      note_if_closed(envelope_of(header));
      return receiver_.on_rts(from, envelope_of(header), payload, posted_);
    case MessageKind::fragment:
    case MessageKind::written:
    case MessageKind::deferred_data:
    case MessageKind::fin_ack:
    case MessageKind::cancel:
    case MessageKind::keep:
    case MessageKind::revoke: return receiver_.on_message(from, message, payload);
    case MessageKind::cts:
    case MessageKind::fin:
    case MessageKind::cancelled:
    case MessageKind::unmatched:
    case MessageKind::matched: return sender_.on_message(from, message, payload);
    case MessageKind::window:
    case MessageKind::watch:
    case MessageKind::check:
    case MessageKind::recovery:
      if (Service* service = service_for(message.kind)) service->on_message(from, header, payload);
      return;
    default: reject_message("an unknown kind of message");
  }
}

void Messenger::on_space(Link& link) noexcept {
  if (Peer* peer = peers_.on_link(link)) peers_.on_space(*peer);
}

}  // namespace weft
