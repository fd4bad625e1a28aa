// The object behind an MPI_Session.
#pragma once

#include <string_view>

#include "api/named_object.hpp"

namespace weft::api {

struct SessionObject final : BsendScope {
  static constexpr HandleKind kind = HandleKind::session;

  SessionObject() : BsendScope(kind) {}

  std::string_view thread_level;  // the value of the info key thread_level
};

}  // namespace weft::api
