// Runs a blocking collective in the shared segment, if the table of selection.hpp picks that. Each function
// returns false, on all ranks alike, if it leaves the call to the algorithms that send messages.
#pragma once

#include "coll/collectives.hpp"

namespace weft::coll {

#define WEFT_DECLARE_RUN_SHARED(Collective) bool run_shared(CollectiveTeam&, ActiveCall&, const Collective&);
WEFT_FOR_EACH_COLLECTIVE(WEFT_DECLARE_RUN_SHARED)
#undef WEFT_DECLARE_RUN_SHARED

}  // namespace weft::coll
