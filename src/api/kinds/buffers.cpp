#include "api/kinds/buffers.hpp"

#include "base/checked.hpp"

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

}  // namespace weft::api
