// Makes a collective file call succeed or fail on all ranks alike. A rank that fails keeps its error in a
// DeferredError and still takes part in the call; at the end, `agree` throws on every rank.
#pragma once

#include <optional>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "coll/context.hpp"

namespace weft::io {

class DeferredError {
 public:
  // Runs `work` unless an error is already kept, and keeps what `work` throws, std::bad_alloc included.
  void attempt(FunctionRef<void()> work);
  const std::optional<Error>& error() const { return error_; }
  void throw_if_failed() const {
    if (error_) throw Error(*error_);
  }

 private:
  std::optional<Error> error_;
};

// An argument that must be the same on all ranks.
struct CommonArgument {
  const char* name = "";
  Size value = 0;
};

// Collective, and a barrier. Throws on all ranks if any has an error, or if the common argument differs.
coll::Steps agree(coll::Context, const DeferredError*, CommonArgument = {});
void agree(CollectiveTeam&, const DeferredError& = {}, CommonArgument = {});

}  // namespace weft::io
