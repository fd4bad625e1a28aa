// The object behind an MPI_Comm.
#pragma once

#include "api/named_object.hpp"
#include "api/objects/info.hpp"
#include "comm/communicator.hpp"

namespace weft::api {

struct CommObject final : BsendScope {
  static constexpr HandleKind kind = HandleKind::comm;

  explicit CommObject(CommunicatorRef communicator) : BsendScope(kind), engine(std::move(communicator)) {}

  std::string& name() override { return engine->name; }
  Ref<const Group> members() const override { return engine->members(); }

  // Wraps a communicator that was made from this one, and inherits the error handler and session. Returns
  // null if `communicator` is null.
  Ref<CommObject> child(CommunicatorRef communicator, const Info& info = {}) const;

  // Both return `engine`, and throw unless it is an intracommunicator or an intercommunicator respectively.
  Communicator& intra() const;
  Communicator& inter() const;

  // Hints that Weft does not know are dropped.
  void apply_hints(const Info& info);
  Info hints_in_use() const;

  CommunicatorRef engine;   // only MPIX_Comm_ishrink replaces it
  Ref<BsendScope> session;  // null in the world model
  Info hints;
};

// The value of the info key mpi_memory_alloc_kinds. A program looks for the very words that it has asked for.
inline constexpr char memory_kinds[] = "mpi,system,cuda,cuda:device,cuda:host,cuda:managed";

namespace decode {
// The handler that a new communicator or session is to have. The null handle gives the default.
Ref<ErrhandlerObject> errhandler_for(State& state, HandleKind kind, Arg<Handle> given);
}  // namespace decode

}  // namespace weft::api
