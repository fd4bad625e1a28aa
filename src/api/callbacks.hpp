// The user's callbacks, wrapped so that bodies can call them in any ABI.
#pragma once

#include <functional>

#include "api/kinds/statuses.hpp"

namespace weft::api {

// The callbacks of an attribute key. An empty one stands for MPI_*_NULL_COPY_FN or MPI_*_NULL_DELETE_FN.
struct AttributeFunctions {
  HandleKind object_kind;
  std::function<int(Handle object, int key, void* extra_state, void* value, void*& copy, int& keep)> copy;
  std::function<int(Handle object, int key, void* value, void* extra_state)> erase;
};

// The callbacks of a generalized request.
struct RequestFunctions {
  std::function<int(UserStatus status)> query;
  std::function<int()> free;
  std::function<int(bool is_complete)> cancel;
};

}  // namespace weft::api
