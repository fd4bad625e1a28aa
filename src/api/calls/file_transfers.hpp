// Reading and writing files. The API table passes each body its direction, and the offset or file pointer at
// which to start. An overload that takes a request is the nonblocking call.
#pragma once

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api::calls {

void transfer(State&, io::Direction, FileObject&, io::AccessStart, const Buffer&, UserStatus);
void transfer(State&, io::Direction, FileObject&, io::AccessStart, const Buffer&, OutRequest);
void transfer_all(State&, io::Direction, FileObject&, io::AccessStart, const Buffer&, UserStatus);
void transfer_all(State&, io::Direction, FileObject&, io::AccessStart, const Buffer&, OutRequest);

// The two halves of a split collective.
void begin_transfer(State&, io::Direction, FileObject&, io::AccessStart, const Buffer&);
void end_transfer(State&, io::Direction, io::Pointer, FileObject&, const void* buffer, UserStatus);

}  // namespace weft::api::calls
