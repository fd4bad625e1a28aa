// The object behind an MPI_Errhandler.
#pragma once

#include <functional>

#include "api/handle_table.hpp"

namespace weft::api {

struct ErrorFunction {
  HandleKind object_kind;
  std::function<void(Handle object, int& error_code)> call;
};

// A predefined handler has no function, and is known by its handle.
struct ErrhandlerObject final : Object {
  static constexpr HandleKind kind = HandleKind::errhandler;

  // Throws unless this handler was made for `object_kind`, or is predefined.
  void check_kind(HandleKind object_kind) const;

  ErrorFunction function;
};

}  // namespace weft::api
