// The tool information interface: its start and end, its variables, and the one category that holds them.
#pragma once

#include "api/kinds/tools.hpp"
#include "api/tool_interface.hpp"

namespace weft::api::calls {

// Weft has no events, sources or enumerations.
template <class... Arguments>
int refuse_lookup(State&, int error, const Arguments&...) {
  return error;
}

}  // namespace weft::api::calls
