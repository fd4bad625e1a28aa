// The ways in which a message can travel, and the one function that chooses among them.
#pragma once

#include <cstdint>

#include "node/policy.hpp"
#include "transport/transport.hpp"

namespace weft {

// All but `eager` begin with an RTS (request to send), which the receiver matches like a message. With a
// buffer on a GPU, `stream` and `put` go piece by piece through pinned host memory. A receiver that can map
// the sender's GPU memory takes none of these, and copies from there.
enum class Protocol : std::uint8_t {
  eager,           // the data goes with the envelope
  deferred_eager,  // the data follows as soon as the sender has credit, or else as in `stream`
  stream,          // the receiver answers with a CTS (clear to send), and the sender sends fragments
  get,             // the receiver reads the send buffer, and answers with a FIN
  put,             // the receiver's CTS names the receive buffer, and the sender writes into it
  split_copy,      // the first half goes by `get` and the second by `put`, so that two cores copy
};

// What the choice needs to know of the sender. An RTS carries it to the receiver.
struct SendSide {
  bool may_buffer = false;  // a standard send that the receiver's budget could hold
  bool has_credit = false;
  bool is_contiguous = false;  // and in host memory
  bool is_on_gpu = false;
  bool is_one_of_many = false;  // see TransferOptions
  bool is_forwarded = false;    // the data has just been received, and is still in the sender's cache
};

// What it needs to know of the receiver. The defaults are the case that favours a single copy most.
struct ReceiveSide {
  bool is_contiguous = true;
  bool is_sending = true;  // its core has a rendezvous send of its own to serve
  bool is_one_of_many = false;
  bool is_computing = false;         // its progress thread has matched the message
  bool sees_sender_compute = false;  // the send is nonblocking, and its process is not in a wait
  bool sees_sender_serve = false;    // the sender's progress thread has taken over
};

// True if the transfers on the link are copies by the CPU, and both ends can copy at the same time.
inline bool copies_in_parallel(const Limits& limits, const NodePolicy& policy) {
  return limits.copies_by_cpu && policy.has_core_each();
}

// Data that must be packed goes in fragments from a smaller size, so that packing and unpacking overlap.
inline bool fits_eager(const Limits& limits, Size size, bool is_contiguous) {
  return size <= limits.eager && (is_contiguous || size <= limits.message);
}

// The sender calls this with the ReceiveSide that favours a single copy most, to learn whether to send
// eagerly and whether to expose its buffer. The receiver of an RTS calls it again with both sides known.
Protocol choose_protocol(const Limits& limits, const NodePolicy& policy, Size size, const SendSide& sender,
                         const ReceiveSide& receiver = {});

}  // namespace weft
