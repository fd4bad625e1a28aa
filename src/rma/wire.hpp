// The messages of one-sided communication. Each stands alone, so a target keeps nothing for an origin
// between two of them. Questions are answered in the order asked, so answers need no ticket.
#pragma once

#include <array>
#include <cstdint>

#include "datatype/operation.hpp"
#include "p2p/wire.hpp"

namespace weft::rma {

enum class Action : std::uint8_t {
  // To a target. The data in the payload belongs at `address`, or at the runs listed before it.
  put,
  accumulate,
  // Questions to a target, laid out likewise.
  get,
  get_accumulate,
  compare_and_swap,  // the data is the new value, then the expected one
  locate,            // answered with Facts; names a run only in a dynamic window
  flush,             // answered with nothing

  // From here on, `address` is the sender's rank.
  answer,   // the next bytes for the oldest question
  refusal,  // the payload is a Refusal; it stands for the answer if a question was refused
  lock_shared,
  lock_exclusive,
  admit_readers,
  unlock,
  granted,
  post,
  complete,
  present,  // see roll_call.hpp
  present_with_hand,

  // See lock_arbiter.hpp. `address` is the round.
  request_lock_all,
  request_exclusive,
  drain,
  drained,
  grant_lock_all,
  grant_exclusive,
};

constexpr bool is_access(Action action) { return action <= Action::flush; }
constexpr bool is_question(Action action) { return action >= Action::get && action <= Action::flush; }

struct Order {
  ContextId window;
  std::uint64_t address;  // if `is_listed`, the number of runs
  Action action;
  OpId op = OpId::no_op;
  TypeId type = TypeId::mpi_byte;
  bool is_listed = false;
  MessageKind kind = MessageKind::window;
};

inline Order listing(ContextId window, Action action, std::size_t runs) {
  return {window, runs, action, OpId::no_op, TypeId::mpi_byte, true};
}

// `count` stretches of the target's memory, `stride` apart.
struct Run {
  std::uint64_t address;
  Size length;
  Size count = 1;
  Size stride = 0;

  std::uint64_t address_of(Size index) const { return address + index * stride; }
};

// An access to memory that is not in the window.
struct Refusal {
  std::uint64_t address;
  Size length;
  Action action;
  std::array<std::uint8_t, 7> unused{};
};

inline constexpr Size not_shared = -1;

// What an origin must know of a target's memory.
struct Facts {
  std::uint64_t address = 0;
  Size size = 0;
  Size unit = 1;
  Size memory_offset = not_shared;  // in the node's memory
  std::uint64_t has_key = 0;
  RemoteKey key;
};

inline std::byte* pointer_to(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }
inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace weft::rma
