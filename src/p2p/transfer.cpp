#include "p2p/transfer.hpp"

#include "p2p/endpoint.hpp"

namespace weft {

void SendRequest::describe(WaitRecord& record) const {
  if (!is_done())
    record.needs.push_back({awaited, team.get(), destination.rank, destination.tag, buffer.size()});
}

void SendRequest::cancel() { team->endpoint.messenger.cancel(*this); }

Sent SendRequest::push(Link& link) {
  return send_packed(link, destination.envelope(MessageKind::eager), buffer, 0, buffer.size());
}

void SendRequest::on_dequeued(const Error* failure) {
  if (failure) set_error(*failure);
  complete();
}

[[gnu::cold]] void SendRequest::release_buffer() noexcept {
  forget_listener();
  cancel();
  team->endpoint.messenger.poll_until([&] { return !rendezvous; });
}

void ReceiveRequest::describe(WaitRecord& record) const {
  if (is_done()) return;
  if (peer)
    record.needs.push_back({Need::Kind::service, team.get(), status.source, status.tag, status.bytes});
  else
    record.needs.push_back({Need::Kind::message, team.get(), pattern.source, pattern.tag, buffer.size()});
}

void ReceiveRequest::cancel() { team->endpoint.messenger.cancel(*this); }

[[gnu::cold]] void ReceiveRequest::release_buffer() noexcept {
  forget_listener();
  cancel();
  team->endpoint.messenger.poll_until([&] { return !peer || is_done(); });
}

[[gnu::noinline, gnu::cold]] void ReceiveRequest::truncate() noexcept {
  try {
    fail(ErrorClass::truncate,
         "a message of {} bytes from rank {} with tag {} on {} does not fit the receive buffer of {} bytes",
         status.bytes, status.source, status.tag, team->label(), buffer.size());
  } catch (const std::exception&) {
    set_error(current_error());
  }
  status.bytes = buffer.size();
}

}  // namespace weft
