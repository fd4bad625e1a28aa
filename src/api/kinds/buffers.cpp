#include "api/kinds/buffers.hpp"

#include "api/kinds/collectives.hpp"

namespace weft::api {

const Datatype& decode::uncommon_buffer_type(State& state, Handle type, Size count, const char* name) {
  return count == 0 && type == abi.datatype_null ? Datatype::byte() : uncommon_datatype(state, type, name);
}

void decode::check_data(const void* base, Size count, const Datatype& type, const char* base_name,
                        const char* type_name) {
  if (!type.is_committed())
    fail(ErrorClass::type, "{} has not been committed with MPI_Type_commit", type_name);
  if (checked_multiply(count, type.size()) == 0) return;
  if (is(base, abi.in_place))
    fail(ErrorClass::buffer, "{} is MPI_IN_PLACE, which is not allowed here", base_name);
  // With MPI_BOTTOM, the datatype holds the addresses.
  if (!base && type.true_lower_bound() == 0)
    fail(ErrorClass::buffer, "{} is a null pointer, but is to hold {} bytes", base_name, count * type.size());
}

[[gnu::flatten]] coll::Blocks decode::blocks(State& state, const VData& data, int count) {
  coll::Blocks list(state.endpoint().pool, count);
  if (count == 0) return list;
  const Datatype& type = datatype(state, data.type);
  Size total = 0;
  const void* base = data.base.value;
  for (int index = 0; index < count; ++index) {
    const Size elements = data.counts[index];
    const Size offset = checked_multiply(data.displacements[index], type.extent());
    list.append(located(state, Buffer::displace(data.base.value, offset), elements, type));
    total = checked_add(total, elements);
    // With MPI_BOTTOM, the displacements may be the addresses.
    if (!base && total == elements && elements > 0) base = list[index].base;
  }
  check_data(base, total, type, data.base.name, data.type.name);
  return list;
}

[[gnu::flatten]] coll::Blocks decode::blocks(State& state, const WData& data, int count) {
  coll::Blocks list(state.endpoint().pool, count);
  for (int index = 0; index < count; ++index) {
    const Size elements = data.counts[index];
    if (elements == 0) {  // programs leave the datatype of an empty block null
      list.append({});
      continue;
    }
    const Buffer block{Buffer::displace(data.base.value, data.displacements[index]), elements,
                       &data.types[index]};
    check_data(data.base.value ? data.base.value : block.base, elements, *block.type, data.base.name,
               "one of the datatypes");
    list.append(located(state, block.base, elements, *block.type));
  }
  return list;
}

void decode::reject_alias() {
  fail(ErrorClass::buffer,
       "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE to work in one buffer");
}

}  // namespace weft::api
