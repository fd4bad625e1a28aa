// Which blocking collectives use a board. Each function returns false, on all ranks alike, if it leaves the
// call to the algorithms that send messages. Reductions give the same bits either way.
#pragma once

#include "coll/collectives.hpp"

namespace weft::coll {

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Barrier& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Broadcast& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Gather& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Gatherv& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scatter& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scatterv& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allgather& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allgatherv& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Alltoall& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Alltoallv& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Reduce& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allreduce& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const ReduceScatter& call);
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scan& call);

template <class Collective>
bool run_shared(CollectiveTeam&, NumberedCall&, const Collective&) {
  return false;
}

}  // namespace weft::coll
