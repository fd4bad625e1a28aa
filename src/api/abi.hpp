// The caller's ABI, as data. Each of the two libraries links its own values, so call bodies that are compiled
// once serve both: `abi.proc_null` is MPI_PROC_NULL, `abi.mode_rdonly` is MPI_MODE_RDONLY, and so on.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "api/abi_constants.hpp"
#include "datatype/operation.hpp"
#include "datatype/predefined.hpp"

namespace weft::api {

// Any handle of either ABI. It always fits an int.
using Handle = std::intptr_t;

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
  int public_fields;   // source, tag and error
  int private_fields;  // two words for the byte count and the cancelled flag
};

struct Abi : AbiConstants {
  std::array<HandleEncoding, handle_kind_count> encodings;
  StatusLayout status;
  bool is_standard;

  const HandleEncoding& encoding(HandleKind kind) const { return encodings[static_cast<int>(kind)]; }
};

[[gnu::visibility("hidden")]] extern const Abi abi;

// Compares with one of the standard's special addresses: is(buffer, abi.in_place).
inline bool is(const void* address, std::intptr_t constant) {
  return reinterpret_cast<std::intptr_t>(address) == constant;
}

// Maps between the handles and the engine's ids of the predefined datatypes, or of the predefined operations.
// In both ABIs nearly every such handle has a unique low byte, so guess() and one comparison decode it.
// find() decodes the rest.
template <class Id, int count>
class EngineHandles {
 public:
  struct Row {
    std::int32_t handle;
    Id id;
  };

  explicit constexpr EngineHandles(std::initializer_list<Row> rows) {
    for (int byte = 0; byte < 256; ++byte) by_low_byte_[byte] = {byte + 1, Id{}};  // matches nothing
    for (const Row& row : rows) {
      by_id_[static_cast<int>(row.id)] = row;
      Row& entry = by_low_byte_[row.handle & 0xff];
      if (entry.handle == (row.handle & 0xff) + 1) entry = row;
    }
  }

  Handle of(Id id) const { return by_id_[static_cast<int>(id)].handle; }
  const Row& guess(Handle handle) const { return by_low_byte_[handle & 0xff]; }
  const Row* find(Handle handle) const {
    for (const Row& row : by_id_)
      if (row.handle == handle && handle != 0) return &row;  // 0 where this ABI lacks the id
    return nullptr;
  }

 private:
  std::array<Row, 256> by_low_byte_{};
  std::array<Row, count> by_id_{};
};

[[gnu::visibility("hidden")]] extern const EngineHandles<TypeId, predefined_type_count> type_handles;
[[gnu::visibility("hidden")]] extern const EngineHandles<OpId, predefined_op_count> op_handles;

}  // namespace weft::api
