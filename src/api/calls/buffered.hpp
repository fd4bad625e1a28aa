// The buffers that programs attach for buffered sends: to the process, a session or a communicator.
#pragma once

#include "api/body.hpp"

namespace weft::api {

// The nearest one that is attached.
BufferedSends& buffered_sends_of(State& state, CommObject& comm);

namespace calls {

void buffer_attach(State&, void* address, Size size);
void buffer_detach(State&, void*& address, const OutSize& size);
void buffer_flush(State&);
void buffer_iflush(State&, OutRequest request);

// `sender` is a communicator or a session.
void attach_buffer(State&, Subject& sender, void* address, Size size);
void detach_buffer(State&, Subject& sender, void*& address, const OutSize& size);
void flush_buffer(State&, Subject& sender);
void iflush_buffer(State&, Subject& sender, OutRequest request);

}  // namespace calls
}  // namespace weft::api
