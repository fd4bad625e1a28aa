// InfiniBand, RoCE and iWARP adapters, driven through libibverbs. docs/internals/verbs.md has the design.
#pragma once

#include "transport/context.hpp"

namespace weft {

// Null where no port can be used, with the reason in `why_not`. A setting that cannot be honoured throws. The
// transport opens a TCP transport of its own, to set up connections and as the fall-back.
std::unique_ptr<Transport> open_verbs(TransportContext& context, std::string& why_not);

}  // namespace weft
