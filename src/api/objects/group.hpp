// The object behind an MPI_Group.
#pragma once

#include "api/named_object.hpp"

namespace weft::api {

struct GroupObject final : Object {
  static constexpr HandleKind kind = HandleKind::group;

  GroupObject(Ref<const Group> group, Ref<BsendScope> owner)
      : engine(std::move(group)), session(std::move(owner)) {}

  const Ref<const Group> engine;
  const Ref<BsendScope> session;  // null in the world model
};

}  // namespace weft::api
