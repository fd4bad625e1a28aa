#include "p2p/transfer.hpp"

#include "p2p/endpoint.hpp"

namespace weft {

void SendRequest::describe(WaitRecord& record) const {
  if (is_done()) return;
  Need::Kind kind = Need::Kind::service;
  if (ticket && !is_accepted) {
    const bool is_small = mode == SendMode::standard && is_small_for(peer->link, buffer);
    kind = is_small ? Need::Kind::credit : Need::Kind::receive;
  }
  record.needs.push_back({kind, team.get(), destination.rank, destination.tag, buffer.size()});
}

void SendRequest::cancel() { team->endpoint.messenger.cancel(*this); }

Sent SendRequest::push(Link& link) {
  return send_packed(link, destination.envelope(MessageKind::eager), buffer, 0, buffer.size());
}

void SendRequest::on_left(const Error* failure) {
  if (failure) set_error(*failure);
  complete();
}

void ReceiveRequest::describe(WaitRecord& record) const {
  if (is_done()) return;
  if (peer)
    record.needs.push_back({Need::Kind::service, team.get(), status.source, status.tag, status.bytes});
  else
    record.needs.push_back({Need::Kind::message, team.get(), pattern.source, pattern.tag, buffer.size()});
}

void ReceiveRequest::cancel() { team->endpoint.messenger.cancel(*this); }

[[gnu::noinline, gnu::cold]] void ReceiveRequest::truncate() {
  set_error(Error(ErrorClass::truncate,
                  fmt::format("a message of {} bytes from rank {} with tag {} on {} does not fit the receive "
                              "buffer of {} bytes",
                              status.bytes, status.source, status.tag, team->label(), buffer.size())));
  status.bytes = buffer.size();
}

}  // namespace weft
