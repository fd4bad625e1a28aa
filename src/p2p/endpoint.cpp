#include "p2p/endpoint.hpp"

#include <algorithm>

namespace weft {
namespace {

// However large the job, a few small messages to each peer need no round trip.
constexpr Size least_allowance = 8 * KiB;

Size allowance_for_each_peer(const Settings& settings, const Identity& identity) {
  return std::max(settings.unexpected_limit / identity.size,
                  std::min(least_allowance, settings.unexpected_limit));
}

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
      node_policy(NodePolicy::choose(chosen, share_of_cpus(who).ranks_per_cpu())),
      peers(router, pool, allowance_for_each_peer(chosen, who)),
      messenger(peers, progress, pool),
      progress(clock, messenger, share_of_cpus(who)) {
  // A simulation has thousands of ranks in one process.
  if (!clock.is_simulated()) pool.keep_large_blocks(16 * MiB);
}

Ref<Group> Endpoint::job_group() const {
  auto group = make_ref<Group>();
  group->append({{identity.self.job, 0}, 1, identity.size});
  return group;
}

}  // namespace weft
