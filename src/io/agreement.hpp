// A collective call on a file ends alike on all ranks: a rank that fails carries its error along, plays
// its part to the end, and then all return that error.
#pragma once

#include <optional>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "coll/context.hpp"

namespace weft::io {

class Outcome {
 public:
  // Runs `work` unless something has failed before, and keeps its error. Running out of memory is one.
  void attempt(FunctionRef<void()> work);
  const std::optional<Error>& error() const { return error_; }
  void throw_if_failed() const {
    if (error_) throw Error(*error_);
  }

 private:
  std::optional<Error> error_;
};

// An argument that must be the same on all ranks.
struct Common {
  const char* name = "";
  Size value = 0;
};

// Throws on all ranks if any has failed. No rank ends it before all have begun it.
coll::Steps agree(coll::Context, const Outcome*, Common = {});
void agree(CollectiveTeam&, const Outcome& = {}, Common = {});

}  // namespace weft::io
