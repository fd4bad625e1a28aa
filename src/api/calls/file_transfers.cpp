// Reading and writing files. The API table passes each body its direction, and the offset or file pointer at
// which to start. An overload that takes a request is the nonblocking call.

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api::calls {

void transfer(State&, io::Direction direction, FileObject& file, io::AccessStart start, const Buffer& data,
              UserStatus status) {
  status = file.engine->transfer(direction, start, data);
}

void transfer(State& state, io::Direction direction, FileObject& file, io::AccessStart start,
              const Buffer& data, OutRequest request) {
  Status status;
  RequestPtr pending = file.engine->start_transfer(direction, start, data, status);
  request = pending ? std::move(pending) : completed_request(state, status);
}

void transfer_all(State&, io::Direction direction, FileObject& file, io::AccessStart start,
                  const Buffer& data, UserStatus status) {
  status = file.engine->transfer_collectively(direction, start, data);
}

void transfer_all(State&, io::Direction direction, FileObject& file, io::AccessStart start,
                  const Buffer& data, OutRequest request) {
  request = file.engine->start_collective_transfer(direction, start, data);
}

// This and end_transfer are the two halves of a split collective.
void begin_transfer(State&, io::Direction direction, FileObject& file, io::AccessStart start,
                    const Buffer& data) {
  if (file.split)
    fail(ErrorClass::io,
         "a split collective on '{}' has begun and not ended; there can be only one at a time",
         file.engine->name());
  file.split = {direction, start.pointer, file.engine->transfer_collectively(direction, start, data)};
}

void end_transfer(State&, io::Direction direction, io::Pointer pointer, FileObject& file, const void*,
                  UserStatus status) {
  if (!file.split || file.split->direction != direction || file.split->pointer != pointer)
    fail(ErrorClass::io, "the split collective that this call ends has not begun on '{}'",
         file.engine->name());
  status = std::exchange(file.split, std::nullopt)->status;
}

}  // namespace weft::api::calls
