#include "api/calls/buffered.hpp"

namespace weft::api {
namespace {

Attachment& attachment_of(Subject& sender) { return static_cast<Sender&>(sender).attachment; }

void attach(State& state, Attachment& attachment, void* address, Size size) {
  if (attachment.sends) fail(ErrorClass::buffer, "a buffer is attached already; detach it first");
  const bool is_automatic = is(address, abi.buffer_automatic);
  if (is_automatic) size = 0;
  if (size < 0) reject_negative("size", size, ErrorClass::arg);
  if (!address && size > 0) reject_null("buffer", ErrorClass::buffer);
  attachment = {
      address, size,
      std::make_shared<BufferedSends>(state.endpoint(), is_automatic ? BufferedSends::unlimited : size)};
}

void detach(Attachment& attachment, void*& address, const OutSize& size) {
  attachment.flush();
  address = attachment.address;
  size.set_or_undefined(attachment.size);
  attachment = {};
}

RequestPtr start_flush(const Attachment& attachment) {
  return attachment.sends ? attachment.sends->start_flush() : nullptr;
}

}  // namespace

BufferedSends& buffered_sends_of(State& state, CommObject& comm) {
  if (comm.attachment.sends) return *comm.attachment.sends;
  if (comm.session && comm.session->attachment.sends) return *comm.session->attachment.sends;
  if (!state.attachment.sends)
    fail(ErrorClass::buffer, "no buffer is attached; call MPI_Buffer_attach first");
  return *state.attachment.sends;
}

namespace calls {

void buffer_attach(State& state, void* address, Size size) { attach(state, state.attachment, address, size); }
void buffer_detach(State& state, void*& address, const OutSize& size) {
  detach(state.attachment, address, size);
}
void buffer_flush(State& state) { state.attachment.flush(); }
void buffer_iflush(State& state, OutRequest request) { request = start_flush(state.attachment); }

void attach_buffer(State& state, Subject& sender, void* address, Size size) {
  attach(state, attachment_of(sender), address, size);
}

void detach_buffer(State&, Subject& sender, void*& address, const OutSize& size) {
  detach(attachment_of(sender), address, size);
}

void flush_buffer(State&, Subject& sender) { attachment_of(sender).flush(); }
void iflush_buffer(State&, Subject& sender, OutRequest request) {
  request = start_flush(attachment_of(sender));
}

}  // namespace calls
}  // namespace weft::api
