#include "p2p/endpoint.hpp"

#include "node/topology.hpp"

namespace weft {
namespace {

os::CpuShare share_of_cpus(const Identity& identity) {
  const Placement& placement = identity.placement;
  const int rank = identity.self.rank;
  return {placement.local_index(rank), placement.ranks_on(placement.node_of(rank)), identity.node_cores};
}

}  // namespace

Endpoint::Endpoint(const Settings& chosen, const Identity& who, os::Scheduler& clock, Router& router)
    : settings(chosen),
      identity(who),
      scheduler(clock),
      node_policy(NodePolicy::choose(chosen, share_of_cpus(who).ranks_per_cpu(),
                                     is_memory_bound(share_of_cpus(who)))),
      peers(router, pool, who.self.job, who.size, chosen.unexpected_limit),
      messenger(*this),
      progress(clock, messenger, share_of_cpus(who)) {
  progress.add_observer(messenger.flow_control_);
  // A simulation has thousands of ranks in one process.
  if (!clock.is_simulated()) pool.keep_large_blocks(16 * MiB);
}

void Endpoint::give_up(const Team& team, const Waitable& what, int sequence) {
  const Error failure = *failures.of(team, what);
  messenger.abandon(team, sequence, failure);
  throw Error(failure);
}

Ref<Group> Endpoint::job_group() const {
  auto group = make_ref<Group>();
  group->append({{identity.self.job, 0}, 1, identity.size});
  return group;
}

}  // namespace weft
