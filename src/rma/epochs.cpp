// Fences, and what all kinds of epoch share.
#include "rma/epochs.hpp"

#include "coll/collectives.hpp"
#include "p2p/endpoint.hpp"

namespace weft::rma {

Epochs::Epochs(CollectiveTeam& team, WindowMemory& memory, Targets& targets, OriginEngine& engine)
    : team_(team), memory_(memory), targets_(targets), origin_engine_(engine) {
  if (team.size() <= AllToAllFence::max_ranks && !memory.is_all_shared()) all_to_all_.emplace(team);
}

void Epochs::check_access(Target& target) {
  const std::uint64_t epoch_number = epoch_number_;
  if (locks_ > 0) {
    if (target.lock_state == Target::LockState::none) reject_unlocked(target.rank);
  } else if (started_) {
    if (!target.is_started)
      fail(ErrorClass::rma_sync, "rank {} is not in the group that MPI_Win_start was given", target.rank);
  } else if (lock_all_ == LockAll::none) {
    if (!is_fenced_)
      fail(ErrorClass::rma_sync,
           "no epoch is open for an access to rank {}; call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or "
           "MPI_Win_lock_all first",
           target.rank);
    is_fence_used_ = true;
  }
  targets_.locate(target);
  target.checked_in_epoch = epoch_number;
}

void Epochs::check_no_access_epoch() const {
  if (started_) fail(ErrorClass::rma_sync, "the epoch of MPI_Win_start is still open; call MPI_Win_complete");
  if (lock_all_ != LockAll::none)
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
  ++epoch_number_;
  check_all_closed();
  is_fenced_ = !is_last;
  all_to_all_ ? quiesce_all_to_all(*all_to_all_) : quiesce();
  origin_engine_.report_errors(nullptr);
}

void Epochs::quiesce() {
  drain(nullptr);
  coll::barrier(team_);
}

// After the first round, each rank has applied the writes to its own memory. After the second, every rank
// knows that and has its range errors. This takes one message latency less than a flush and a barrier.
void Epochs::quiesce_all_to_all(AllToAllFence& all_to_all) {
  origin_engine_.wait_for_operations(nullptr);
  if (all_to_all.enter(origin_engine_.forget_unconfirmed())) all_to_all.enter(false);
}

// Completes the accesses on one channel, or on all if it is null.
void Epochs::drain(Channel* channel, Reach reach) {
  if (reach == Reach::target) origin_engine_.confirm(channel);
  origin_engine_.wait_for_operations(channel);
}

void Epochs::finish(Channel* channel, Reach reach) {
  drain(channel, reach);
  origin_engine_.report_errors(channel);
}

void Epochs::poll_once() {
  Progress& progress = team_.endpoint.progress;
  calls_until_poll_ = progress.is_oversubscribed() ? 16 : 256;
  progress.test([] { return false; });
}

Peer& Epochs::peer(int rank) const { return team_.endpoint.peers.at(*team_.group, rank); }

void Epochs::signal(Peer& to, Action action) {
  team_.endpoint.peers.send(to, to_header(header_from(team_, action)));
}

void Epochs::on_message(Peer& from, const RmaHeader& header) {
  const auto rank = static_cast<int>(header.address);
  const auto grant = [&](Peer& to) { signal(to, Action::granted); };
  switch (header.action) {
    case Action::post: posts_.insert(rank); break;
    case Action::complete: completions_.insert(rank); break;
    case Action::fence:
    case Action::fence_after_writes:
      if (all_to_all_) all_to_all_->on_message(rank, header.action);
      break;
    case Action::granted: targets_.at(rank).lock_state = Target::LockState::granted; break;
    case Action::unlock: lock_queue_.release(grant); break;
    case Action::lock_shared: lock_queue_.request(from, false, grant); break;
    case Action::lock_exclusive: lock_queue_.request(from, true, grant); break;
    case Action::admit_readers: lock_queue_.admit_readers(grant); break;
    default: arbiter_.on_message(header.action, header.address);
  }
}

}  // namespace weft::rma
