// The buffers that programs attach for buffered sends: to the process, a session or a communicator.
#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

AttachedBuffer& attached_to(NamedObject& scope) { return static_cast<BsendScope&>(scope).attached; }

void attach(State& state, AttachedBuffer& attached, void* address, Size size) {
  if (attached.sends) fail(ErrorClass::buffer, "a buffer is attached already; detach it first");
  const bool is_automatic = is(address, abi.buffer_automatic);
  if (is_automatic) size = 0;
  if (size < 0) reject_negative("size", size, ErrorClass::arg);
  if (!address && size > 0) reject_null("buffer", ErrorClass::buffer);
  attached = {
      address, size,
      std::make_shared<BufferedSends>(state.endpoint(), is_automatic ? BufferedSends::unlimited : size)};
}

void detach(AttachedBuffer& attached, void*& address, const OutSize& size) {
  attached.flush();
  address = attached.address;
  size.set_or_undefined(attached.size);
  attached = {};
}

RequestPtr start_flush(const AttachedBuffer& attached) {
  return attached.sends ? attached.sends->start_flush() : nullptr;
}

}  // namespace

BufferedSends& buffered_sends_of(State& state, CommObject& comm) {
  if (comm.attached.sends) return *comm.attached.sends;
  if (comm.session && comm.session->attached.sends) return *comm.session->attached.sends;
  if (!state.attached.sends) fail(ErrorClass::buffer, "no buffer is attached; call MPI_Buffer_attach first");
  return *state.attached.sends;
}

void buffer_attach(State& state, void* address, Size size) { attach(state, state.attached, address, size); }
void buffer_detach(State& state, void*& address, const OutSize& size) {
  detach(state.attached, address, size);
}
void buffer_flush(State& state) { state.attached.flush(); }
void buffer_iflush(State& state, OutRequest request) { request = start_flush(state.attached); }

// In these four, `scope` is a communicator or a session.
void attach_buffer(State& state, NamedObject& scope, void* address, Size size) {
  attach(state, attached_to(scope), address, size);
}

void detach_buffer(State&, NamedObject& scope, void*& address, const OutSize& size) {
  detach(attached_to(scope), address, size);
}

void flush_buffer(State&, NamedObject& scope) { attached_to(scope).flush(); }
void iflush_buffer(State&, NamedObject& scope, OutRequest request) {
  request = start_flush(attached_to(scope));
}

}  // namespace weft::api::calls
