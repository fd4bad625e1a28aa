// Locks and flushes. On one node the locks are in shared memory (node_locks.hpp). Otherwise they are taken by
// messages (lock_queue.hpp, lock_arbiter.hpp).
#include "p2p/endpoint.hpp"
#include "rma/epochs.hpp"

namespace weft::rma {

void Epochs::reject_unlocked(int rank) const {
  fail(ErrorClass::rma_sync, "rank {} is not locked; call MPI_Win_lock or MPI_Win_lock_all first", rank);
}

// Many windows are never locked, and mapping the locks would be a good part of the time to make one.
void Epochs::map_node_locks() {
  if (!node_locks_ && memory_.is_on_one_node() && team_.endpoint.node_memory)
    node_locks_.emplace(team_, memory_.shared_locks());
}

// False if the deadline came first.
bool Epochs::wait_for_grant(const Target& target, os::Nanoseconds deadline) {
  Endpoint& endpoint = team_.endpoint;
  const auto is_granted = [&] { return target.lock_state == Target::LockState::granted; };
  endpoint.wait_for_ranks(team_, Awaited({Need::Kind::release, &team_, any_source}),
                          [&] { return is_granted() || endpoint.scheduler.now() > deadline; });
  return is_granted();
}

// A writer needs the arbiter's exclusive mode and the target's lock. It never waits long for one while it
// has the other, since that could block a reader that the holders are waiting for.
void Epochs::lock_by_messages(Target& target) {
  Peer& owner = peer(target.rank);
  const bool is_exclusive = target.lock_type == LockType::exclusive;
  for (;;) {
    target.lock_state = Target::LockState::requested;
    if (is_exclusive) arbiter_.enter(LockArbiter::exclusive);
    target.has_entered_arbiter = is_exclusive;
    signal(owner, is_exclusive ? Action::lock_exclusive : Action::lock_shared);
    if (wait_for_grant(target, team_.endpoint.scheduler.now() + give_way_time)) return;

    if (std::exchange(target.has_entered_arbiter, false)) arbiter_.leave();
    if (!is_exclusive) signal(owner, Action::admit_readers);
    wait_for_grant(target);
    if (!is_exclusive || (target.has_entered_arbiter = arbiter_.try_enter(LockArbiter::exclusive))) return;
    signal(owner, Action::unlock);
  }
}

void Epochs::release_lock(Target& target) {
  if (std::exchange(target.has_entered_arbiter, false)) arbiter_.leave();
  if (std::exchange(target.lock_state, Target::LockState::none) != Target::LockState::granted) return;
  if (node_locks_)
    node_locks_->unlock(target.rank, target.lock_type);
  else
    signal(peer(target.rank), Action::unlock);
}

void Epochs::lock(int rank, LockType type, bool is_checked) {
  check_no_access_epoch();
  Target& target = targets_.at(rank);
  if (target.lock_state != Target::LockState::none)
    fail(ErrorClass::rma_sync, "this process has locked rank {} already; call MPI_Win_unlock first", rank);
  team_.endpoint.failures.throw_if_any(team_);
  if (is_checked) map_node_locks();
  ++locks_;
  begin_unfenced();
  target.lock_type = type;
  if (!is_checked) {
    target.lock_state = Target::LockState::assumed;
  } else if (node_locks_) {
    target.lock_state = Target::LockState::requested;
    node_locks_->lock(rank, type);
    target.lock_state = Target::LockState::granted;
  } else {
    lock_by_messages(target);
  }
}

void Epochs::unlock(int rank) {
  Target& target = targets_.at(rank);
  if (lock_all_ != LockAll::none)
    fail(ErrorClass::rma_sync, "the epoch is one of MPI_Win_lock_all; call MPI_Win_unlock_all");
  if (target.lock_state == Target::LockState::none) reject_unlocked(rank);
  if (target.channel) drain(target.channel);
  // Releasing a node lock is a full barrier only on x86-64.
  if (target.lock_state == Target::LockState::assumed || !os::keeps_loads_in_order) order_stores();
  release_lock(target);
  --locks_;
  ++epoch_number_;
  poll_sometimes();
  if (target.channel) origin_engine_.report_errors(target.channel);
}

void Epochs::lock_all(bool is_checked) {
  check_no_access_epoch();
  check_no_locks();
  team_.endpoint.failures.throw_if_any(team_);
  if (is_checked) map_node_locks();
  begin_unfenced();
  if (is_checked) node_locks_ ? node_locks_->lock_all() : arbiter_.enter(LockArbiter::lock_all);
  lock_all_ = is_checked ? LockAll::granted : LockAll::assumed;
}

void Epochs::unlock_all() {
  if (lock_all_ == LockAll::none)
    fail(ErrorClass::rma_sync, "no epoch is open; MPI_Win_lock_all must come first");
  drain(nullptr);
  order_stores();
  if (lock_all_ == LockAll::granted) node_locks_ ? node_locks_->unlock_all() : arbiter_.leave();
  lock_all_ = LockAll::none;
  ++epoch_number_;
  poll_sometimes();
  origin_engine_.report_errors(nullptr);
}

void Epochs::flush_all(Reach reach) {
  if (!is_passive())
    fail(ErrorClass::rma_sync, "no rank is locked; call MPI_Win_lock or MPI_Win_lock_all first");
  order_stores();
  poll_sometimes();
  if (!origin_engine_.is_idle()) finish(nullptr, reach);
  team_.endpoint.failures.throw_if_any(team_);
}

void Epochs::sync() {
  note_store();
  order_stores();
  poll_sometimes();
}

}  // namespace weft::rma
