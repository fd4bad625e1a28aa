// Length-prefixed messages over a stream socket, between the leaders of two groups that are connecting.
#pragma once

#include <optional>

#include "comm/pack_buffer.hpp"
#include "os/descriptor.hpp"
#include "os/scheduler.hpp"

namespace weft {

class Endpoint;

// Polls without waiting; `events` are those of poll(). A failed descriptor counts as ready.
bool is_ready(int descriptor, int events);
// Makes MPI progress until `done` holds. Input on `descriptor` ends a sleep.
void wait_for_input(Endpoint& endpoint, int descriptor, FunctionRef<bool()> done);

// Sending and receiving throw ErrorClass::port if the other end has closed the socket.
class PortConnection {
 public:
  PortConnection(Endpoint& endpoint, os::Descriptor socket)
      : endpoint_(&endpoint), socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // Never waits. Bytes that the socket does not accept at once are sent by later receive calls.
  void send(const PackBuffer& message);
  // Never reads past the end of the message, so the user of MPI_Comm_join can go on using the socket.
  std::optional<PackBuffer> try_receive(Size longest = GiB);
  // Returns nothing if the scheduler's clock reaches `deadline` first.
  std::optional<PackBuffer> receive_before(os::Nanoseconds deadline);
  PackBuffer exchange(const PackBuffer& message);

 private:
  void flush();
  bool fill_to(std::size_t size);

  Endpoint* endpoint_;
  os::Descriptor socket_;
  std::string unsent_;
  std::string received_;
};

}  // namespace weft
