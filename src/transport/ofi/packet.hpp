// The wire format of a packet, which is one libfabric message, and the registered buffers that hold packets.
#pragma once

#include <deque>

#include "transport/ofi/endpoint.hpp"

namespace weft::ofi {

struct PacketHead {
  enum class Kind : std::uint64_t {
    hello,  // the first packet in each direction, with the token for replies and the sender's address
    message,
    closing,  // the sender may exit, unless a message follows; the header holds the sender's epoch
    credit,   // only returns credit, and has no sequence number
  };

  // The largest message that providers send without a rendezvous of their own.
  static constexpr Size most_bytes = 16 * KiB;

  std::uint64_t token = 0;  // shows that the sender holds the secret of the receiver's job
  ProcessId from;
  Kind kind{};
  std::uint32_t number = 0;    // providers may complete receives in any order
  std::uint32_t consumed = 0;  // the sender's CreditWindow::report()
  Header header;
};

// Buffers for packets, registered a slab at a time. The pool must outlive the endpoint.
class PacketPool {
 public:
  // An operation whose `data` can hold a packet. Null if no more memory can be registered.
  Operation* take(OfiEndpoint& endpoint) {
    if (free_.empty()) grow(endpoint);
    if (free_.empty()) return nullptr;
    Operation* operation = free_.back();
    free_.pop_back();
    return operation;
  }
  void put_back(Operation& operation) { free_.push_back(&operation); }
  Size in_use() const { return std::ssize(operations_) - std::ssize(free_); }

 private:
  void grow(OfiEndpoint& endpoint) {
    constexpr Size packets = 32;
    auto slab = std::make_unique_for_overwrite<std::byte[]>(packets * PacketHead::most_bytes);
    const Bytes memory = bytes_at(slab.get(), packets * PacketHead::most_bytes);
    const Registration registration = endpoint.needs_local_registration()
                                          ? endpoint.register_memory(memory, FI_SEND | FI_RECV)
                                          : Registration();
    if (registration.error != 0) return;
    for (Size i = 0; i < packets; ++i) {
      operations_.push_back(
          {.data = slab.get() + i * PacketHead::most_bytes, .descriptor = registration.descriptor});
      free_.push_back(&operations_.back());
    }
    slabs_.push_back(std::move(slab));
  }

  std::vector<std::unique_ptr<std::byte[]>> slabs_;
  std::deque<Operation> operations_;
  std::vector<Operation*> free_;
};

}  // namespace weft::ofi
