// The object behind an MPI_Group.
#pragma once

#include <utility>

#include "api/objects/bsend_scope.hpp"
#include "p2p/group.hpp"

namespace weft::api {

struct GroupObject final : Object {
  static constexpr HandleKind kind = HandleKind::group;

  explicit GroupObject(Ref<const Group> group) : engine(std::move(group)) {}

  const Ref<const Group> engine;
  Ref<BsendScope> session;  // null in the world model
};

}  // namespace weft::api
