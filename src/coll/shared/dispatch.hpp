// The two ways into the shared segment: for blocking collectives, and for nonblocking and persistent ones.
#pragma once

#include <algorithm>

#include "coll/collectives.hpp"
#include "coll/context.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {

// Runs a blocking collective in the shared segment, if the table of selection.hpp picks that. Each function
// returns false, on all ranks alike, if it leaves the call to the algorithms that send messages.
#define WEFT_DECLARE_RUN_SHARED(Collective) bool run_shared(CollectiveTeam&, ActiveCall&, const Collective&);
WEFT_FOR_EACH_COLLECTIVE(WEFT_DECLARE_RUN_SHARED)
#undef WEFT_DECLARE_RUN_SHARED

// The same on all ranks of a node.
bool may_have_segments(const Endpoint& endpoint);

// Counts a call that takes a step. True if the team has a segment, or if one is to be set up by this call or
// an earlier one.
inline bool is_segment_due(CollectiveTeam& team) {
  if (team.segment() || !team.turns.empty()) return true;
  const Endpoint& endpoint = team.endpoint;
  return team.count_call_without_segment() == endpoint.node_policy.coll_calls_before_segment &&
         may_have_segments(endpoint) && team.size() > 1 &&
         team.size() <=
             std::min<Size>(endpoint.node_policy.coll_one_step_max_ranks, NodePolicy::coll_max_ranks) &&
         team.is_on_one_node();
}

// False, on all ranks alike, if the call's data goes as messages in any case.
template <class Collective>
bool may_run_in_segment(CollectiveTeam& team, const Collective& call);

// For a call for which is_segment_due has returned true. `call` must outlive the steps.
template <class Collective>
Steps steps_with_segment(Context context, const Collective& call);

}  // namespace weft::coll
