// The user's callbacks, wrapped so that bodies can call them in either ABI.
#pragma once

#include <functional>

#include "api/kinds/statuses.hpp"

namespace weft::api {

// An empty function stands for the predefined one that does nothing.
struct AttributeFunctions {
  HandleKind serves;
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
