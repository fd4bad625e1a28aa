// What all kinds of epoch share, and fences.
#include "rma/epochs.hpp"

#include "coll/collectives.hpp"
#include "p2p/endpoint.hpp"

namespace weft::rma {

Epochs::Epochs(CollectiveTeam& team, Flavor flavor, const WindowMemory& memory, Targets& targets,
               Courier& courier)
    : team_(team), targets_(targets), courier_(courier), may_be_refused_(flavor == Flavor::dynamic) {
  if (memory.shared_locks() && team.endpoint.node_memory) node_locks_.emplace(team, memory.shared_locks());
  if (team.size() <= RollCall::most_ranks && !memory.is_all_shared()) roll_call_.emplace(team);
}

void Epochs::clear(Target& target) {
  const std::uint64_t stamp = stamp_;
  if (locks_ > 0) {
    if (target.hold == Target::Hold::none) reject_unlocked(target.rank);
  } else if (started_) {
    if (!target.is_started)
      fail(ErrorClass::rma_sync, "rank {} is not in the group that MPI_Win_start was given", target.rank);
  } else if (all_ == All::none) {
    if (!is_fenced_)
      fail(ErrorClass::rma_sync,
           "no epoch is open for an access to rank {}; call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or "
           "MPI_Win_lock_all first",
           target.rank);
    is_fence_used_ = true;
  }
  targets_.learn(target);
  target.cleared_in = stamp;
}

void Epochs::check_no_access_epoch() const {
  if (started_) fail(ErrorClass::rma_sync, "the epoch of MPI_Win_start is still open; call MPI_Win_complete");
  if (all_ != All::none)
    fail(ErrorClass::rma_sync, "the epoch of MPI_Win_lock_all is still open; call MPI_Win_unlock_all");
  if (is_fence_used_)
    fail(ErrorClass::rma_sync, "accesses were made since the last MPI_Win_fence; call it again to end them");
}

void Epochs::check_no_locks() const {
  if (locks_ > 0) fail(ErrorClass::rma_sync, "an epoch of MPI_Win_lock is still open; call MPI_Win_unlock");
}

void Epochs::check_not_exposed() const {
  if (exposed_to_) fail(ErrorClass::rma_sync, "the epoch of MPI_Win_post is still open; call MPI_Win_wait");
}

void Epochs::check_all_closed() const {
  check_no_access_epoch();
  check_no_locks();
  check_not_exposed();
}

void Epochs::fence(bool is_last) {
  is_fence_used_ = false;
  ++stamp_;
  check_all_closed();
  is_fenced_ = !is_last;
  roll_call_ ? quiesce_by_roll_call(*roll_call_) : quiesce();
  courier_.report_errors(nullptr);
}

void Epochs::quiesce() {
  drain(nullptr);
  coll::barrier(team_);
}

// After the first roll call each rank has applied the writes to its memory. After the second all know that
// of each other, and have the refusals. That is one trip less than a flush and a barrier.
void Epochs::quiesce_by_roll_call(RollCall& roll_call) {
  courier_.settle(nullptr);
  if (roll_call.hold(courier_.forget_unconfirmed())) roll_call.hold(false);
}

// Completes the accesses to one target, or with null to all.
void Epochs::drain(Channel* channel, Reach reach) {
  if (reach == Reach::target) courier_.confirm(channel);
  courier_.settle(channel);
}

void Epochs::finish(Channel* channel, Reach reach) {
  drain(channel, reach);
  courier_.report_errors(channel);
}

void Epochs::take_a_turn() {
  Progress& progress = team_.endpoint.progress;
  calls_until_poll_ = progress.is_oversubscribed() ? 16 : 256;
  progress.test([] { return false; });
}

Peer& Epochs::peer(int rank) const { return team_.endpoint.peers.at(*team_.group, rank); }

void Epochs::signal(Peer& to, Action action) {
  team_.endpoint.peers.send(to,
                            to_header(Order{team_.context, static_cast<std::uint64_t>(team_.rank), action}));
}

void Epochs::on_message(Peer& from, const Order& order) {
  const auto rank = static_cast<int>(order.address);
  const auto grant = [&](Peer& to) { signal(to, Action::granted); };
  switch (order.action) {
    case Action::post: posts_.insert(rank); break;
    case Action::complete: completions_.insert(rank); break;
    case Action::present:
    case Action::present_with_hand:
      if (roll_call_) roll_call_->on_message(rank, order.action);
      break;
    case Action::granted: targets_.at(rank).hold = Target::Hold::granted; break;
    case Action::unlock: lock_queue_.release(grant); break;
    case Action::lock_shared: lock_queue_.request(from, false, grant); break;
    case Action::lock_exclusive: lock_queue_.request(from, true, grant); break;
    case Action::admit_readers: lock_queue_.admit_readers(grant); break;
    default: arbiter_.on_message(order.action, order.address);
  }
}

}  // namespace weft::rma
