// The user's memory as an argument: an address, a count and a datatype.
#pragma once

#include "api/kinds/numbers.hpp"
#include "api/objects/datatype.hpp"

namespace weft::api {

// Tells the user's GPU memory from host memory. A program without a GPU pays one branch for each buffer.
Device* find_device(State& state, const void* base, Size count, const Datatype& type);

// The buffer with its `device` filled in. Its arguments must have been checked.
[[gnu::always_inline]] inline Buffer located(State& state, const void* base, Size count,
                                             const Datatype& type) {
  Buffer buffer{const_cast<void*>(base), count, &type};
  if (state.libraries.is_raised()) [[unlikely]]
    buffer.device = find_device(state, base, count, type);
  return buffer;
}

namespace decode {

// Checks that the datatype is committed, the size fits 64 bits and the address is usable.
void check_data(const void* base, Size count, const Datatype& type, const char* base_name,
                const char* type_name);

// Programs pass MPI_DATATYPE_NULL with a count of 0, which other MPIs accept.
const Datatype& uncommon_buffer_type(State& state, Handle type, Size count, const char* name);

[[gnu::always_inline]] inline Buffer data(State& state, Arg<const void*> base, Arg<Size> elements,
                                          Arg<Handle> type) {
  const auto row = type_handles.guess(type.value);
  Buffer buffer{const_cast<void*>(base.value), count(elements), &Datatype::predefined(row.id)};
  // MPI_BOTTOM and both values of MPI_IN_PLACE lie within 2 of address 0.
  const bool is_special = reinterpret_cast<std::uintptr_t>(base.value) + 2 <= 4;
  const bool is_uncommon = row.handle != type.value;
  if (is_uncommon) [[unlikely]]
    buffer.type = &uncommon_buffer_type(state, type.value, elements.value, type.name);
  if (is_uncommon || is_special || buffer.count > INT32_MAX) [[unlikely]]
    check_data(buffer.base, buffer.count, *buffer.type, base.name, type.name);
  return located(state, buffer.base, buffer.count, *buffer.type);
}

// For an output argument that mpi.h declares as void*, but that is really a void**.
inline void*& pointer_at(Arg<void*> given) {
  return pointee(Arg(static_cast<void**>(given.value), given.name));
}

}  // namespace decode

// A buffer argument that is significant only on some ranks, or may be MPI_IN_PLACE. Only checked() checks it.
struct LazyData {
  Arg<const void*> base;
  Arg<Size> count;
  Arg<Handle> type;

  bool is_in_place() const { return is(base.value, abi.in_place); }
  Buffer checked(State& state) const { return decode::data(state, base, count, type); }
};

// Two buffers with one count and datatype, as in reductions.
struct DataPair {
  LazyData input;
  LazyData output;
};

// The buffer arguments of the v and w collectives. decode::blocks() checks them.
struct VData {
  Arg<const void*> base;
  Counts counts;
  Sizes displacements;
  Arg<Handle> type;
};

struct WData {
  Arg<const void*> base;
  Counts counts;
  Sizes displacements;
  Types types;
};

}  // namespace weft::api
