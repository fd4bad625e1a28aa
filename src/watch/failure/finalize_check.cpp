#include "watch/failure/finalize_check.hpp"

#include "coll/collective_team.hpp"

namespace weft::watch {
namespace {

// Each rank compares its call history with those of its children in the tree. A mismatch that has already
// been reported makes the histories differ too, and is not reported again.
void compare_calls(BootstrapCollective& job, const Communicator& world, CollectiveMode mode,
                   Watchdog& watch) {
  const CollectiveTeam* team = world.collectives_if_used(mode);
  const coll::CallLog calls = team ? team->calls() : coll::CallLog();
  bool is_reported = calls.has_diverged, differs = false;
  for (int step = 1; step < job.subtree_size(job.rank()); step *= 2) {
    PackBuffer child = job.receive(job.rank() + step);
    const bool has_same_count = child.take<std::uint64_t>() == calls.count();
    differs |= child.take<std::uint64_t>() != calls.history() && has_same_count;
    differs |= child.take<bool>();
    is_reported |= child.take<bool>();
  }
  if (job.rank() != 0) {
    job.send(BootstrapCollective::parent_of(job.rank()),
             PackBuffer().put(calls.count()).put(calls.history()).put(differs).put(is_reported));
  } else if (differs && !is_reported && team) {
    const std::string words =
        "ranks gave different roots or operations to a collective call on MPI_COMM_WORLD, or made different "
        "calls";
    if (world.endpoint.settings.coll_mismatch == "error") {
      world.endpoint.dispute = {team->context, static_cast<int>((calls.count() - 1) & INT32_MAX), words};
      watch.fail_job(words + ". WEFT_COLL_MISMATCH=warn would let the program go on");
    }
    say("warning: " + words);
  }
}

}  // namespace

void finalize_barrier(BootstrapCollective& job, const Communicator& world, Watchdog& watch) {
  watch.note_finalizing();
  for (const CollectiveMode mode : collective_modes) compare_calls(job, world, mode, watch);
  job.broadcast(0, {});
}

}  // namespace weft::watch
