// A queue of messages in shared memory, with one reader and no lock.
//
// Each message takes one slot: a cache line with its stamp, its header and, if small, its payload. So a
// small message costs one line's trip between the cores. Larger payloads lie in a second ring of bytes,
// and the slot says how much has been filled, so that the reader copies out while the writer copies in.
// The reader clears the stamp of a slot that it is done with, so all zeros is an empty ring.
#pragma once

#include <atomic>
#include <cstdint>

#include "node/shared_copy.hpp"
#include "transport/transport.hpp"

namespace weft::shm {

inline constexpr std::uint32_t slot_count = NodePolicy::ring_slots;
inline constexpr std::uint32_t bulk_size = NodePolicy::ring_size;
inline constexpr Size largest_payload = bulk_size / 2;
inline constexpr Size inline_size = 32;
inline constexpr Size rider_size = 8;

// Cores fetch lines in pairs, so payloads, and words that different cores write, are kept this far apart.
inline constexpr Size apart = 2 * cache_line;

// Says that a slot holds a whole message, who wrote it, and at which position.
struct alignas(4) Stamp {
  std::uint16_t turn;    // the position + 1
  std::uint16_t sender;  // the local index + 1
};

// In a private ring, a slot with a payload of one word has room for the next message too, if that is as
// small and its header differs only in the middle word. A burst of such messages then moves half the lines.
struct Rider {
  std::byte first_payload[rider_size];
  std::uint32_t size_and_one;  // 0 until the rest is written
  std::uint64_t middle_word;
  std::byte payload[rider_size];

  std::atomic_ref<std::uint32_t> ready() { return std::atomic_ref(size_and_one); }
};

// Numbered from 1 across the node; see crates.hpp.
enum class Crate : std::uint32_t { none };

struct alignas(cache_line) Slot {
  std::atomic<Stamp> stamp;
  std::uint32_t size;
  Header header;
  union {
    std::byte payload[inline_size];
    Rider rider;
    // Of a payload in the ring of bytes, or in a crate.
    struct {
      std::uint32_t filled_bytes;
      std::uint32_t position;
      Stores stores;
      Crate crate;
    } bulk;
  };

  std::atomic_ref<std::uint32_t> filled() { return std::atomic_ref(bulk.filled_bytes); }
};
static_assert(sizeof(Slot) == cache_line);

// In place of a slot's size: what follows is in the private ring whose number is the header's first word.
inline constexpr std::uint32_t ring_marker = UINT32_MAX;

// How far a writer or the reader has come. Both counts wrap around.
struct alignas(8) Position {
  std::uint32_t slot;
  std::uint32_t bulk;

  std::uint16_t turn() const { return static_cast<std::uint16_t>(slot + 1); }

  // A payload never wraps; it skips to the front instead.
  std::uint32_t bulk_begin(Size size) const {
    return bulk % bulk_size + size <= bulk_size ? bulk : (bulk / bulk_size + 1) * bulk_size;
  }
  Position after(Size size) const {
    if (size <= inline_size) return {slot + 1, bulk};
    return {slot + 1, bulk_begin(size) + static_cast<std::uint32_t>(round_up(size, apart))};
  }
  // One slot short of a lap, since the reader may still look for a rider in the last that it freed.
  bool is_within_a_lap_of(const Position& freed) const {
    return slot - freed.slot < slot_count && bulk - freed.bulk <= bulk_size;
  }
};

struct Ring {
  alignas(apart) std::atomic<Position> claimed;  // only where several ranks write
  alignas(apart) std::atomic<Position> freed;
  std::atomic<std::uint32_t> blocked_writer;  // its local index + 1
  alignas(apart) Slot shuttle;                // see shuttle.hpp
  alignas(apart) Slot slots[slot_count];
  std::byte bulk[bulk_size];

  Slot& slot_at(std::uint32_t position) { return slots[position % slot_count]; }
  // Payloads follow each other downwards. A reader's processor fetches beyond the end of what it reads, and
  // would otherwise take the lines that the writer needs next.
  std::byte* payload_at(Position position, Size size) {
    return bulk + (bulk_size - position.bulk_begin(size) % bulk_size - round_up(size, apart));
  }
};
static_assert(std::atomic<Position>::is_always_lock_free && std::atomic<Stamp>::is_always_lock_free);

}  // namespace weft::shm
