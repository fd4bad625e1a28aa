// A stream socket between the leaders of two groups that have no communicator in common yet.
#pragma once

#include <optional>

#include "comm/pack_buffer.hpp"
#include "os/descriptor.hpp"
#include "os/scheduler.hpp"

namespace weft {

class Endpoint;

// `events` are those of poll(). A descriptor that has failed is ready for anything.
bool is_ready(int descriptor, int events);
// Waits in the one wait loop until `done` holds, and wakes for input on `descriptor`.
void wait_for_input(Endpoint& endpoint, int descriptor, FunctionRef<bool()> done);

// All calls throw ErrorClass::port if the other end has gone.
class Line {
 public:
  Line(Endpoint& endpoint, os::Descriptor socket) : endpoint_(&endpoint), socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // Never waits: what finds no room goes out while this end waits for the answer.
  void send(const PackBuffer& packed);
  // Takes from the socket no more than one pack buffer, so its owner may use it afterwards.
  std::optional<PackBuffer> try_receive(Size longest = GiB);
  // Nothing if the scheduler's clock reaches the deadline first.
  std::optional<PackBuffer> receive_before(os::Nanoseconds deadline);
  PackBuffer swap(const PackBuffer& packed);

 private:
  void flush();
  bool fill_to(std::size_t size);

  Endpoint* endpoint_;
  os::Descriptor socket_;
  std::string unsent_;
  std::string received_;
};

}  // namespace weft
