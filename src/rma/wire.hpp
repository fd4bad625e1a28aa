// The messages of one-sided communication. Each is self-contained, so a target keeps no state for an origin.
// A target replies to requests in order, so a reply needs no id.
#pragma once

#include <array>

#include "datatype/operation.hpp"
#include "p2p/peers.hpp"
#include "p2p/team.hpp"
#include "p2p/wire.hpp"

namespace weft::rma {

enum class Action : std::uint8_t {
  // Writes to a target. The payload's data belongs at `address`, or at the runs that are listed before the
  // data.
  put,
  accumulate,
  // Requests to a target, in the same layout.
  get,
  get_accumulate,
  compare_and_swap,  // the data is the new value, then the expected one
  locate,            // the reply describes the target's memory; has a run only in a dynamic window
  offer,             // the reply is a gpu::Offer of the target's memory
  flush,             // the reply is empty

  // From here on, `address` is the sender's rank.
  reply,        // the next fragment of the reply to the oldest request
  range_error,  // the payload is a RangeError; it replaces the reply if the access was a request
  ack,          // a write that asked for this has been applied
  lock_shared,
  lock_exclusive,
  admit_readers,
  unlock,
  granted,
  post,
  complete,
  fence,  // see all_to_all_fence.hpp
  fence_after_writes,

  // See lock_arbiter.hpp. `address` is the round.
  request_lock_all,
  request_exclusive,
  drain,
  drained,
  grant_lock_all,
  grant_exclusive,
};

constexpr bool is_access(Action action) { return action <= Action::flush; }
constexpr bool needs_reply(Action action) { return action >= Action::get && action <= Action::flush; }

struct RmaHeader {
  ContextId window;
  std::uint64_t address;  // if `has_run_list`, the number of runs
  Action action;
  OpId op = OpId::no_op;
  TypeId type = TypeId::mpi_byte;
  bool has_run_list : 1 = false;
  bool wants_ack : 1 = false;                // in a write
  bool is_from_progress_thread : 1 = false;  // in a reply or an ack
  std::uint8_t unused : 5 = 0;
  MessageKind kind = MessageKind::window;
};

// Sends straight to the link, if that can be done now and in order.
inline bool send_at_once(Peer& peer, const RmaHeader& header, Bytes payload) {
  return peer.is_clear() && std::ssize(payload) <= peer.link.limits.message &&
         peer.link.try_send(to_header(header), payload) == Sent::yes;
}

// For the actions whose `address` is the sender's rank.
inline RmaHeader header_from(const Team& sender, Action action) {
  return {sender.context, static_cast<std::uint64_t>(sender.rank), action};
}

// `count` blocks of the target's memory, each of `length` bytes, `stride` bytes apart.
struct Run {
  std::uint64_t address;
  Size length;
  Size count = 1;
  Size stride = 0;

  std::uint64_t address_of(Size index) const { return address + index * stride; }
};

// An access to memory that is not in the window.
struct RangeError {
  std::uint64_t address;
  Size length;
  Action action;
  std::array<std::uint8_t, 7> unused{};
};

inline constexpr Size not_shared = -1;

// What an origin must know of a target's memory.
struct MemoryInfo {
  std::uint64_t address = 0;
  Size size = 0;
  Size unit = 1;
  Size memory_offset = not_shared;  // in the node's shared memory
  std::uint64_t has_key = 0;
  RemoteKey key;
};

inline std::byte* pointer_to(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }
inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// The error for an access outside a dynamic window.
Error unattached(const Team& team, int target, const RangeError& access);

// For any other window. The access touches `length` bytes, from `first` bytes after the displacement.
[[noreturn]] void fail_outside(const Team& team, int target, const MemoryInfo& window, Action action,
                               Size displacement, Size first, Size length);

}  // namespace weft::rma
