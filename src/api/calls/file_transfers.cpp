#include "api/calls/file_transfers.hpp"

#include <utility>

namespace weft::api::calls {
namespace {

// The request of a nonblocking independent access, whose transfer is done in the call that starts it.
class FinishedTransfer final : public Request {
 public:
  explicit FinishedTransfer(const Status& result) {
    status = result;
    complete();
  }
  void describe(WaitRecord&) const override {}
};

RequestPtr finished_transfer(State& state, const Status& result) {
  return RequestPtr(new (state.endpoint().pool) FinishedTransfer(result));
}

void begin_split(FileObject& file, io::Direction direction, io::AccessStart start, const Buffer& data) {
  if (file.split)
    fail(ErrorClass::io,
         "a split collective on '{}' has begun and not ended; there can be only one at a time",
         file.engine->name());
  file.split = {direction, start.pointer, file.engine->transfer_collectively(direction, start, data)};
}

}  // namespace

void transfer(State&, io::Direction direction, io::Pointer pointer, FileObject& file, const Buffer& data,
              UserStatus status) {
  status = file.engine->transfer(direction, {pointer}, data);
}

void transfer(State& state, io::Direction direction, io::Pointer pointer, FileObject& file,
              const Buffer& data, OutRequest request) {
  request = finished_transfer(state, file.engine->transfer(direction, {pointer}, data));
}

void transfer(State&, io::Direction direction, FileObject& file, Size offset, const Buffer& data,
              UserStatus status) {
  status = file.engine->transfer(direction, {io::Pointer::none, offset}, data);
}

void transfer(State& state, io::Direction direction, FileObject& file, Size offset, const Buffer& data,
              OutRequest request) {
  request = finished_transfer(state, file.engine->transfer(direction, {io::Pointer::none, offset}, data));
}

void transfer_all(State&, io::Direction direction, io::Pointer pointer, FileObject& file, const Buffer& data,
                  UserStatus status) {
  status = file.engine->transfer_collectively(direction, {pointer}, data);
}

void transfer_all(State&, io::Direction direction, io::Pointer pointer, FileObject& file, const Buffer& data,
                  OutRequest request) {
  request = file.engine->start_collective_transfer(direction, {pointer}, data);
}

void transfer_all(State&, io::Direction direction, FileObject& file, Size offset, const Buffer& data,
                  UserStatus status) {
  status = file.engine->transfer_collectively(direction, {io::Pointer::none, offset}, data);
}

void transfer_all(State&, io::Direction direction, FileObject& file, Size offset, const Buffer& data,
                  OutRequest request) {
  request = file.engine->start_collective_transfer(direction, {io::Pointer::none, offset}, data);
}

void begin_transfer(State&, io::Direction direction, io::Pointer pointer, FileObject& file,
                    const Buffer& data) {
  begin_split(file, direction, {pointer}, data);
}

void begin_transfer(State&, io::Direction direction, FileObject& file, Size offset, const Buffer& data) {
  begin_split(file, direction, {io::Pointer::none, offset}, data);
}

void end_transfer(State&, io::Direction direction, io::Pointer pointer, FileObject& file, const void*,
                  UserStatus status) {
  if (!file.split || file.split->direction != direction || file.split->pointer != pointer)
    fail(ErrorClass::io, "the split collective that this call ends has not begun on '{}'",
         file.engine->name());
  status = std::exchange(file.split, std::nullopt)->status;
}

}  // namespace weft::api::calls
