// What travels in one of the provider's messages, and the registered buffers that hold it.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "transport/ofi/port.hpp"

namespace weft::ofi {

struct Packet {
  enum class Kind : std::uint32_t {
    hello,  // the first in each direction, with the ticket for replies and the sender's address
    message,
    goodbye,  // the sender may exit, unless a message follows; the header holds its `epoch`
    receipt,  // has no number
  };

  // What providers send without a rendezvous of their own.
  static constexpr Size most_bytes = 16 * KiB;

  std::uint64_t ticket = 0;  // shows that the sender holds the secret of the receiver's job
  ProcessId from;
  Kind kind{};
  std::uint32_t number = 0;  // providers may complete receives in any order
  std::uint64_t taken = 0;   // how many packets of the other direction have been delivered
  Header header;
};

// Memory for packets, registered a slab at a time. It must outlive the port.
class PacketPool {
 public:
  // The operation's data has room for a packet. Null if no more memory can be registered.
  Operation* take(Port& port);
  void give_back(Operation& operation) { free_.push_back(&operation); }
  Size in_use() const { return std::ssize(operations_) - std::ssize(free_); }

 private:
  void grow(Port& port);

  std::vector<std::unique_ptr<std::byte[]>> slabs_;
  std::deque<Operation> operations_;
  std::vector<Operation*> free_;
};

}  // namespace weft::ofi
