// The caller's ABI, as data. Each of the three libraries links its own values, so call bodies that are
// compiled once serve all: `abi.proc_null` is MPI_PROC_NULL, `abi.mode_rdonly` is MPI_MODE_RDONLY, and so on.
#pragma once

#include <array>
#include <climits>
#include <initializer_list>
#include <string>

#include "api/abi_constants.hpp"
#include "datatype/operation.hpp"

namespace weft::api {

// Any handle of any ABI. It fits an int, unless it is one of Open MPI's predefined ones, which are addresses.
using Handle = std::intptr_t;

// The value of an integer constant that this ABI lacks.
inline constexpr int absent_constant = INT_MIN;

// clang-format off
enum class HandleKind : std::uint8_t {
  comm, group, datatype, op, win, file, session, info, errhandler, request, message,
};
// clang-format on
inline constexpr int handle_kind_count = static_cast<int>(HandleKind::message) + 1;

// How an index into a table is encoded as a handle.
struct HandleEncoding {
  Handle null;
  Handle first;  // the handle of index 0
  int width;     // bytes of a handle in the user's memory
  // The predefined handles that are addresses, each at the index that is its integer in Fortran.
  std::span<const void* const> objects = {};

  int to_int(Handle handle) const {
    for (std::size_t i = 0; i < objects.size(); ++i)
      if (reinterpret_cast<Handle>(objects[i]) == handle) return static_cast<int>(i);
    return static_cast<int>(handle);
  }
  Handle from_int(int number) const {
    return static_cast<std::size_t>(number) < objects.size() ? reinterpret_cast<Handle>(objects[number])
                                                             : number;
  }
  Handle read(const void* array, Size index = 0) const {
    if (width == sizeof(int)) return static_cast<const int*>(array)[index];
    return reinterpret_cast<Handle>(static_cast<void* const*>(array)[index]);
  }
  void write(void* array, Size index, Handle handle) const {
    if (width == sizeof(int))
      static_cast<int*>(array)[index] = static_cast<int>(handle);
    else
      static_cast<void**>(array)[index] = reinterpret_cast<void*>(handle);
  }
};

// The size of MPI_Status and the offsets of its fields, in ints.
struct StatusLayout {
  int size;
  int public_fields;    // source, tag and error
  int count_field;      // two words for the byte count
  int cancelled_field;  // 0 if that flag is the lowest bit of the count's words
};

struct Abi : AbiConstants {
  std::array<HandleEncoding, handle_kind_count> encodings;
  StatusLayout status;
  char name[16];

  const HandleEncoding& encoding(HandleKind kind) const { return encodings[static_cast<int>(kind)]; }
};

[[gnu::visibility("hidden")]] extern const Abi abi;

// Compares with one of the standard's special addresses: is(buffer, abi.in_place).
inline bool is(const void* address, std::intptr_t constant) {
  return reinterpret_cast<std::intptr_t>(address) == constant;
}

// Maps between the handles and the engine's ids of the predefined datatypes, or of the predefined operations.
// It is a hash table in which nearly every handle has its first slot, so guess() and one comparison decode
// it. find() decodes the rest.
template <class Id, int count>
class EngineHandles {
 public:
  struct Row {
    Handle handle;
    Id id;
  };

  // The hash is the eight bits above the lowest `shift`.
  constexpr EngineHandles(int shift, std::initializer_list<Row> rows) : shift_(shift) {
    for (int slot = 0; slot < slots; ++slot)
      handles_[slot] = Handle{slot + 1} << shift;  // guess() matches none
    for (const bool takes_any_slot : {false, true})
      for (const Row& row : rows) {
        const int slot = search(row.handle);
        if (slot != first_slot(row.handle) && !takes_any_slot) continue;
        handles_[slot] = by_id_[static_cast<int>(row.id)] = row.handle;
        ids_[slot] = row.id;
        is_used_[slot] = true;
      }
  }

  // 0 where this ABI lacks the id.
  Handle of(Id id) const { return by_id_[static_cast<int>(id)]; }
  Row guess(Handle handle) const { return {handles_[first_slot(handle)], ids_[first_slot(handle)]}; }
  const Id* find(Handle handle) const {
    const int slot = search(handle);
    return is_used_[slot] ? &ids_[slot] : nullptr;
  }

 private:
  static constexpr int slots = 256;
  static constexpr int step = 101;  // handles come in runs, which a step of 1 would walk through
  static_assert(count < slots);

  constexpr int first_slot(Handle handle) const { return static_cast<int>(handle >> shift_ & (slots - 1)); }
  // The slot that holds `handle`, or else an unused one.
  constexpr int search(Handle handle) const {
    int slot = first_slot(handle);
    while (is_used_[slot] && handles_[slot] != handle) slot = (slot + step) % slots;
    return slot;
  }

  std::array<Handle, slots> handles_{};
  std::array<Id, slots> ids_{};
  std::array<bool, slots> is_used_{};
  std::array<Handle, count> by_id_{};
  int shift_;
};

[[gnu::visibility("hidden")]] extern const EngineHandles<TypeId, predefined_type_count> type_handles;
[[gnu::visibility("hidden")]] extern const EngineHandles<OpId, predefined_op_count> op_handles;

// In mixed_abis.cpp. Names two files of this process that were built for different ABIs, and the cure. Empty,
// and needing no memory, if there are none.
std::string describe_mixed_abis();

// True if only a caller that was built for MPICH would pass this, and this library has another ABI. A static
// library leaves no other trace of its ABI.
bool is_predefined_in_mpich(HandleKind kind, Handle handle);

}  // namespace weft::api
