// Reading and writing files. The API table passes each function its direction and, unless the call has an
// explicit offset, its file pointer. An overload that takes a request is the nonblocking call.
#pragma once

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api::calls {

void transfer(State&, io::Direction, io::Pointer, FileObject&, const Buffer&, UserStatus);
void transfer(State&, io::Direction, io::Pointer, FileObject&, const Buffer&, OutRequest);
void transfer(State&, io::Direction, FileObject&, Size offset, const Buffer&, UserStatus);
void transfer(State&, io::Direction, FileObject&, Size offset, const Buffer&, OutRequest);

void transfer_all(State&, io::Direction, io::Pointer, FileObject&, const Buffer&, UserStatus);
void transfer_all(State&, io::Direction, io::Pointer, FileObject&, const Buffer&, OutRequest);
void transfer_all(State&, io::Direction, FileObject&, Size offset, const Buffer&, UserStatus);
void transfer_all(State&, io::Direction, FileObject&, Size offset, const Buffer&, OutRequest);

void begin_transfer(State&, io::Direction, io::Pointer, FileObject&, const Buffer&);
void begin_transfer(State&, io::Direction, FileObject&, Size offset, const Buffer&);
void end_transfer(State&, io::Direction, io::Pointer, FileObject&, const void* buffer, UserStatus);

}  // namespace weft::api::calls
