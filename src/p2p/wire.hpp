// The layouts of the headers that p2p/ puts on a link. All end in their kind.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "p2p/team.hpp"
#include "transport/transport.hpp"

namespace weft {

enum class MessageKind : std::uint32_t {
  eager,   // Envelope; the payload is the whole message
  credit,  // Notice: the receiver has freed `amount` bytes of its allowance for this sender

  // Rendezvous. The receiver reads what it can by itself, and asks the sender for the rest.
  offer,      // Envelope; the payload is an Offer
  ask,        // Notice to the sender; the payload is an Ask
  piece,      // Notice to the receiver: the payload belongs at offset `amount`
  written,    // Notice to the receiver: `amount` bytes were written straight into its buffer
  taken,      // Notice to the sender: the receiver needs `amount` bytes no more
  withdraw,   // Notice with the sender's ticket: drop that offer if it is still unmatched
  withdrawn,  // Notice to the sender: it was

  // Given to a Service, which chooses the rest of the layout.
  window,
  watch,
};

struct Envelope {
  ContextId context;
  std::int32_t source;
  std::int32_t tag;
  std::uint32_t signature;
  MessageKind kind;
};

// Names a transfer under way in the table of the process that issued it.
enum class Ticket : std::uint64_t {};

struct Notice {
  Ticket ticket;
  Size amount;
  std::uint32_t unused;
  MessageKind kind;
};

// Memory that the other side may reach by itself; none if the address is 0.
struct RemoteMemory {
  std::uint64_t address = 0;
  RemoteKey key;
};

struct Offer {
  Ticket ticket;
  Size size;
  RemoteMemory memory;
  std::uint32_t prefers_stream = 0;  // the memory is only for a receiver that is busy sending
  std::uint32_t is_from_hub = 0;
};

struct Ask {
  Ticket ticket;
  Size offset;
  RemoteMemory memory;
};

template <class Layout>
Header to_header(const Layout& layout) {
  return std::bit_cast<Header>(layout);
}

// By whole words. Loading a word that was stored in halves waits for all earlier stores, and so for the
// previous message to leave.
inline Header to_header(const Envelope& envelope) {
  const auto word = [](auto first, auto second) {
    const std::uint64_t a = static_cast<std::uint32_t>(first), b = static_cast<std::uint32_t>(second);
    return std::endian::native == std::endian::little ? a | b << 32 : b | a << 32;
  };
  return {{static_cast<std::uint64_t>(envelope.context), word(envelope.source, envelope.tag),
           word(envelope.signature, envelope.kind)}};
}

inline Header notice(MessageKind kind, Ticket ticket, Size amount = 0) {
  return to_header(Notice{ticket, amount, 0, kind});
}

[[noreturn]] inline void reject_message(const char* fault) {
  fail(ErrorClass::intern, "a peer sent {}; do all ranks use the same version of Weft?", fault);
}

// An Offer or an Ask ends before its memory if it names none, and then fits in a small message.
template <class Layout>
Bytes payload_of(const Layout& layout) {
  return bytes_at(&layout, layout.memory.address == 0 ? offsetof(Layout, memory) : sizeof layout);
}

template <class Layout>
Layout read_payload(Bytes payload) {
  Layout layout{};
  if (payload.size() != sizeof layout && payload.size() != offsetof(Layout, memory))
    reject_message("a control message of the wrong size");
  std::memcpy(static_cast<void*>(&layout), payload.data(), payload.size());
  return layout;
}

// Field by field, which unlike a cast of the whole makes no copy on the stack.
template <class Field>
Field field_of(const Header& header, std::size_t offset) {
  Field field;
  std::memcpy(&field, reinterpret_cast<const std::byte*>(&header) + offset, sizeof field);
  return field;
}

inline MessageKind kind_of(const Header& header) {
  return field_of<MessageKind>(header, offsetof(Notice, kind));
}

inline Envelope envelope_of(const Header& header) {
  return {field_of<ContextId>(header, offsetof(Envelope, context)),
          field_of<std::int32_t>(header, offsetof(Envelope, source)),
          field_of<std::int32_t>(header, offsetof(Envelope, tag)),
          field_of<std::uint32_t>(header, offsetof(Envelope, signature)), kind_of(header)};
}

}  // namespace weft
