// Runs a blocking collective in the shared segment, if the table of selection.hpp picks that. Each function
// returns false, on all ranks alike, if it leaves the call to the algorithms that send messages.
#pragma once

#include "coll/collectives.hpp"

namespace weft::coll {

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Barrier& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Broadcast& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Gather& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Gatherv& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scatter& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scatterv& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allgather& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allgatherv& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Alltoall& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Alltoallv& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Reduce& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allreduce& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const ReduceScatter& call);
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scan& call);

template <class Collective>
bool run_shared(CollectiveTeam&, ActiveCall&, const Collective&) {
  return false;
}

}  // namespace weft::coll
