// The buffers that programs attach for buffered sends: to the process, a session or a communicator.
#pragma once

#include "api/body.hpp"

namespace weft::api {

// The buffer attached to the communicator, or else to its session, or else to the process.
BufferedSends& buffered_sends_of(State& state, CommObject& comm);

namespace calls {

void buffer_attach(State&, void* address, Size size);
void buffer_detach(State&, void*& address, const OutSize& size);
void buffer_flush(State&);
void buffer_iflush(State&, OutRequest request);

// `scope` is a communicator or a session.
void attach_buffer(State&, NamedObject& scope, void* address, Size size);
void detach_buffer(State&, NamedObject& scope, void*& address, const OutSize& size);
void flush_buffer(State&, NamedObject& scope);
void iflush_buffer(State&, NamedObject& scope, OutRequest request);

}  // namespace calls
}  // namespace weft::api
