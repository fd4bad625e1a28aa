#include "watch/farewell.hpp"

#include "coll/team.hpp"

namespace weft::watch {
namespace {

// Each rank compares its calls with those of its children in the tree. After an error that the program
// has been told of, the counts or histories may differ for that reason, which is no news.
void compare_calls(BootstrapCollective& farewell, const Communicator& world, Pace pace, Watch& watch) {
  const CollectiveTeam* team = world.collectives_if_used(pace);
  const coll::CallLog calls = team ? team->calls() : coll::CallLog();
  bool is_known = calls.has_diverged, differs = false;
  for (int step = 1; step < farewell.subtree_size(farewell.rank()); step *= 2) {
    PackBuffer child = farewell.receive(farewell.rank() + step);
    const bool has_same_count = child.take<std::uint64_t>() == calls.count();
    differs |= child.take<std::uint64_t>() != calls.history() && has_same_count;
    differs |= child.take<bool>();
    is_known |= child.take<bool>();
  }
  if (farewell.rank() != 0) {
    farewell.send(BootstrapCollective::parent_of(farewell.rank()),
                  PackBuffer().put(calls.count()).put(calls.history()).put(differs).put(is_known));
  } else if (differs && !is_known && team) {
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

void take_leave(BootstrapCollective& farewell, const Communicator& world, Watch& watch) {
  watch.note_leaving();
  for (const Pace pace : paces) compare_calls(farewell, world, pace, watch);
  farewell.broadcast(0, {});
}

}  // namespace weft::watch
