// The object behind an MPI_Win.
#pragma once

#include "api/state.hpp"
#include "rma/window.hpp"

namespace weft::api {

struct WinObject final : NamedObject {
  static constexpr HandleKind kind = HandleKind::win;

  // Collective over `comm`.
  WinObject(State& state, CommObject& comm, rma::Flavor flavor, const rma::Part& own, const Info& given);

  std::string& name() override { return engine.communicator().name; }
  Ref<const Group> members() const override { return engine.communicator().group; }
  // Stores the standard's hints that may change after creation, if their values are valid.
  void apply_hints(const Info& given);

  rma::Window engine;
  const Ref<BsendScope> session;  // null in the world model
  Info hints;

 private:
  // What the predefined attributes point to.
  std::intptr_t size_;
  int unit_;
  int flavor_;
  int model_;
};

}  // namespace weft::api
