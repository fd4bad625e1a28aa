// The object behind an MPI_Message, the result of a matched probe.
#pragma once

#include "api/objects/comm.hpp"
#include "p2p/matcher.hpp"

namespace weft::api {

// Both members are null for MPI_MESSAGE_NO_PROC.
struct MessageObject final : Object {
  static constexpr HandleKind kind = HandleKind::message;

  Ref<CommObject> comm;
  MessagePtr message;
};

}  // namespace weft::api
