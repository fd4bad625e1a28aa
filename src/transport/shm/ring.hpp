// A ring: a queue of messages in shared memory, with one reader and no lock.
//
// Each message takes one slot, which is a cache line with a stamp, the header and a payload of up to
// `inline_size` bytes. So a small message moves one line between the cores. A larger payload lies in the
// ring's byte array or in a bounce buffer, and its slot says how much has been written, so that the reader
// can copy out while the writer copies in. The reader clears the stamp of each slot that it has read, so a
// ring of all zeros is empty.
#pragma once

#include <atomic>
#include <cstdint>

#include "node/shared_copy.hpp"
#include "transport/transport.hpp"

namespace weft::shm {

inline constexpr std::uint32_t slot_count = NodePolicy::ring_slots;
// A ring's capacity is the size of its byte array: a power of two, and twice its largest payload.
inline constexpr std::uint32_t shared_capacity = NodePolicy::ring_size;
inline constexpr Size largest_payload = shared_capacity / 2;
inline constexpr Size inline_size = 32;
inline constexpr Size piggyback_size = 8;

// Written last, to publish a slot. It names the writer and the message's position in the ring.
struct alignas(4) Stamp {
  std::uint16_t sequence;  // the position + 1
  std::uint16_t sender;    // the local index + 1
};

// A second message in the slot of the first. In a private ring, a message with a payload of up to one word
// can carry the next one, if that is as small and its header differs only in the middle word. A burst of such
// messages then moves half as many cache lines.
struct Piggyback {
  std::byte first_payload[piggyback_size];
  std::uint32_t size_plus_one;  // 0 until the fields below are written
  std::uint64_t middle_word;
  std::byte payload[piggyback_size];

  std::atomic_ref<std::uint32_t> ready() { return std::atomic_ref(size_plus_one); }
};

// The node's bounce buffers are numbered from 1; see bounce_buffers.hpp.
enum class BounceBuffer : std::uint32_t { none };

struct alignas(cache_line) RingSlot {
  std::atomic<Stamp> stamp;
  std::uint32_t size;
  Header header;
  union {
    std::byte payload[inline_size];
    Piggyback piggyback;
    // For a payload of more than `inline_size` bytes.
    struct {
      std::uint32_t filled_bytes;
      std::uint32_t position;
      Stores stores;
      BounceBuffer buffer;
    } large;
  };

  std::atomic_ref<std::uint32_t> filled() { return std::atomic_ref(large.filled_bytes); }
};
static_assert(sizeof(RingSlot) == cache_line);

// Values of RingSlot::size for the transport's own messages. A sender's last slot in one ring says where its
// next message is, which keeps its messages in order.
enum Control : std::uint32_t {
  ring_switch = largest_payload + 1,  // in the private ring whose number and first slot are in the header
  ring_close,                         // in the shared ring; this private ring is free for another sender
  ring_recall,                        // asks the reader to close the private ring that it has to this sender
};

// How far a writer or the reader has come, in slots and in payload bytes. Both counts wrap around at 2^32.
struct alignas(8) RingPosition {
  std::uint32_t slot;
  std::uint32_t byte_offset;

  Stamp stamp_for(int sender) const {
    return {static_cast<std::uint16_t>(slot + 1), static_cast<std::uint16_t>(sender)};
  }

  // A payload is contiguous, so one that does not fit before the end of the array starts the next lap.
  std::uint32_t payload_begin(Size size, std::uint32_t capacity) const {
    return (byte_offset & (capacity - 1)) + size <= capacity ? byte_offset
                                                             : (byte_offset | (capacity - 1)) + 1;
  }
  RingPosition after(Size size, std::uint32_t capacity) const {
    if (size <= inline_size) return {slot + 1, byte_offset};
    return {slot + 1,
            payload_begin(size, capacity) + static_cast<std::uint32_t>(round_up(size, interference_size))};
  }
  // True if a writer can advance to this position. It stays one slot short of a lap, because the reader may
  // still look for a piggybacked message in the last slot that it freed.
  bool is_within_a_lap_of(const RingPosition& freed, std::uint32_t capacity) const {
    return slot - freed.slot < slot_count && byte_offset - freed.byte_offset <= capacity;
  }
};

// The byte array follows it.
struct Ring {
  alignas(interference_size) std::atomic<RingPosition> claimed;  // by the writers; only in a shared ring
  alignas(interference_size) std::atomic<RingPosition> freed;    // by the reader
  std::atomic<std::uint32_t> blocked_writer;  // local index + 1 of a writer that waits for space
  alignas(interference_size) RingSlot slots[slot_count];

  RingSlot& slot_at(std::uint32_t position) { return slots[position % slot_count]; }
  // Payloads are placed at descending addresses. The reader's processor prefetches beyond the end of what it
  // reads, and would otherwise take the cache lines that the writer needs next.
  std::byte* payload_at(RingPosition position, Size size, std::uint32_t capacity) {
    const Size from_end =
        (position.payload_begin(size, capacity) & (capacity - 1)) + round_up(size, interference_size);
    return reinterpret_cast<std::byte*>(this + 1) + (capacity - from_end);
  }
};
static_assert(std::atomic<RingPosition>::is_always_lock_free && std::atomic<Stamp>::is_always_lock_free);

}  // namespace weft::shm
