// The messages that p2p/ puts on a link. Each header fills a transport's Header and ends in its MessageKind.
// docs/internals/point-to-point.md shows the order in which they are exchanged.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "gpu/ipc.hpp"
#include "p2p/protocol.hpp"
#include "p2p/team.hpp"
#include "transport/transport.hpp"

namespace weft {

// `eager` and `rts` have an Envelope as their header, and the others a ControlHeader.
enum class MessageKind : std::uint32_t {
  eager,  // the payload is the whole message

  // Flow control; see flow_control.hpp.
  credit,   // to the sender: `amount` more bytes of credit
  recall,   // to the sender: give back the credit that you are not using
  release,  // to the receiver, in answer: `amount` bytes of credit

  // Rendezvous, from the sender.
  rts,            // request to send; the payload is an Rts or a GpuRts
  fragment,       // the payload belongs at offset `amount`
  written,        // `amount` bytes have been written into the receive buffer; the payload is their offset
  deferred_data,  // the payload is the whole message, whose RTS was sent for lack of credit
  fin_ack,        // answers a FIN that has `flag` set
  cancel,         // drop the RTS if it is unmatched; if `flag` is set, only say so and await a decision
  revoke,         // the send is cancelled
  keep,           // the cancel was not answered in time and has failed, so the message is to be delivered

  // Rendezvous, from the receiver.
  cts,        // clear to send `amount` bytes; the payload is a Cts
  fin,        // `amount` bytes have been read, or are not wanted
  cancelled,  // answers a cancel: the RTS is dropped
  unmatched,  // answers a cancel: the RTS will not be matched until `revoke` or `keep` comes
  matched,    // the RTS is matched; `flag` is set if this answers a cancel

  // Passed to a Service, which defines the rest of the header.
  window,
  watch,
  check,
  recovery,
};

struct Envelope {
  ContextId context;
  std::int32_t source;
  std::int32_t tag;
  std::uint32_t signature;
  MessageKind kind;
};

// The sender's number for a rendezvous. Both ends find their state by it.
enum class TransferId : std::uint64_t {};

struct ControlHeader {
  TransferId id;
  Size amount;
  std::uint32_t flag;
  MessageKind kind;
};

// Memory that the peer may read or write through its link; none if the address is 0.
struct RemoteMemory {
  std::uint64_t address = 0;
  RemoteKey key;
};

struct Rts {
  // Such a send is complete when its prefix has been sent, as an eager one is.
  bool needs_no_answer() const { return prefix > 0 && prefix == size && sender.may_buffer; }
  // The sender may cancel such a send even after a match.
  bool is_revocable() const { return is_cancellable && is_synchronous; }

  TransferId id;
  Size size;
  SendSide sender;
  bool is_cancellable = false;
  bool is_synchronous = false;
  // Bytes that follow as fragments without a CTS, on credit. The first CTS or FIN claims them too.
  Size prefix = 0;
  RemoteMemory memory{};
  RemoteMemory cancel_count{};     // if cancellable and `memory` is given; see RendezvousReceive::has_lease
  os::Nanoseconds started_at = 0;  // if the send is nonblocking and `memory` is given
};

// For a contiguous buffer on a GPU that the receiver may be able to map. To the sender's own process,
// `offer.offset` is the address.
struct GpuRts {
  Rts rts;
  gpu::Offer offer;
};

struct Cts {
  Size offset;
  Size credit;          // as in a message of that kind, which would cost a system call of its own over TCP
  RemoteMemory memory;  // the whole receive buffer, if the sender is to write into it
};

template <class Layout>
Header to_header(const Layout& layout) {
  return std::bit_cast<Header>(layout);
}

// Builds whole words. Loading a word that was stored in halves would wait for all earlier stores, including
// those of the previous message.
inline Header to_header(const Envelope& envelope) {
  const auto word = [](auto first, auto second) {
    const std::uint64_t a = static_cast<std::uint32_t>(first), b = static_cast<std::uint32_t>(second);
    return std::endian::native == std::endian::little ? a | b << 32 : b | a << 32;
  };
  return {{static_cast<std::uint64_t>(envelope.context), word(envelope.source, envelope.tag),
           word(envelope.signature, envelope.kind)}};
}

inline Header control(MessageKind kind, TransferId id, Size amount = 0, bool flag = false) {
  return to_header(ControlHeader{id, amount, flag, kind});
}

[[noreturn]] inline void reject_message(const char* fault) {
  fail(ErrorClass::intern, "a peer sent {}; do all ranks use the same version of Weft?", fault);
}

inline void check_range(Size message_size, Size offset, Size size) {
  if (offset < 0 || size < 0 || size > message_size || offset > message_size - size)
    reject_message("a range outside the message");
}

// An Rts or Cts that names no memory is cut off before that field, so that it fits in one cache line.
template <class Layout>
Bytes payload_of(const Layout& layout) {
  return bytes_at(&layout, layout.memory.address == 0 ? offsetof(Layout, memory) : sizeof layout);
}

template <class Layout>
Layout read_payload(Bytes payload) {
  Layout layout{};
  bool is_valid = payload.size() == sizeof layout;
  if constexpr (requires { layout.memory; })
    is_valid = is_valid || payload.size() == offsetof(Layout, memory);
  if (!is_valid) reject_message("a control message of the wrong size");
  std::memcpy(static_cast<void*>(&layout), payload.data(), payload.size());
  return layout;
}

// Reads one field. A cast of the whole header would copy it to the stack.
template <class Field>
Field field_of(const Header& header, std::size_t offset) {
  Field field;
  std::memcpy(&field, reinterpret_cast<const std::byte*>(&header) + offset, sizeof field);
  return field;
}

inline MessageKind kind_of(const Header& header) {
  return field_of<MessageKind>(header, offsetof(Envelope, kind));
}

inline Envelope envelope_of(const Header& header) {
  return {field_of<ContextId>(header, offsetof(Envelope, context)),
          field_of<std::int32_t>(header, offsetof(Envelope, source)),
          field_of<std::int32_t>(header, offsetof(Envelope, tag)),
          field_of<std::uint32_t>(header, offsetof(Envelope, signature)), kind_of(header)};
}

}  // namespace weft
