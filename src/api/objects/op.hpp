// The object behind a user's MPI_Op.
#pragma once

#include "api/kinds/handles.hpp"

namespace weft::api {

// An MPI_User_function or its large-count form.
struct UserFunction {
  std::function<void(const void* in, void* inout, Size count, Handle datatype)> call;
  Size max_count;  // elements in one call
};

// Predefined operations have no OpObject.
struct OpObject final : Object {
  static constexpr HandleKind kind = HandleKind::op;

  explicit OpObject(OperationRef operation) : engine(std::move(operation)) {}

  const OperationRef engine;
};

namespace decode {

// The slow path of op(): the user's operations, and the predefined ones that guess() misses.
[[gnu::noinline]] inline const Operation& uncommon_op(State& state, Arg<Handle> given) {
  const OpId* id = op_handles.find(given.value);
  return id ? Operation::predefined(*id) : *object<OpObject>(state, given).engine;
}

inline const Operation& op(State& state, Arg<Handle> given) {
  const auto row = op_handles.guess(given.value);
  return row.handle == given.value ? Operation::predefined(row.id) : uncommon_op(state, given);
}

}  // namespace decode
}  // namespace weft::api
