#include "rma/lock_arbiter.hpp"

#include "p2p/endpoint.hpp"

namespace weft::rma {

bool LockArbiter::try_enter(Mode mode) {
  if (mode != mode_ || (is_draining_ && holders_ == 0)) return false;
  ++holders_;
  return true;
}

void LockArbiter::enter(Mode mode) {
  if (try_enter(mode)) return;
  Endpoint& endpoint = team_.endpoint;
  const std::uint64_t grants_before = grants_[mode];
  const auto is_admitted = [&] { return grants_[mode] != grants_before; };
  const auto wait = [&](os::Nanoseconds deadline) {
    endpoint.wait_for_ranks(team_, Awaited({Need::Kind::release, &team_, any_source}),
                            [&] { return is_admitted() || endpoint.scheduler.now() > deadline; });
  };
  ++waiters_[mode];
  try {
    if (mode == mode_) wait(endpoint.scheduler.now() + give_way_time);
    if (!is_admitted()) request(mode);
    wait(INT64_MAX);
  } catch (...) {
    if (is_admitted())
      leave();
    else
      --waiters_[mode];
    throw;
  }
}

void LockArbiter::leave() {
  assert(holders_ > 0);
  --holders_;
  report_if_drained();
}

// A request or report from an earlier round is dropped. The grant on its way makes its sender start again.
void LockArbiter::on_message(Action action, std::uint64_t round) {
  if (action == Action::grant_lock_all) return begin_round(lock_all);
  if (action == Action::grant_exclusive) return begin_round(exclusive);
  if (round != round_) return;
  if (action == Action::drain) return begin_drain();
  if (action != Action::drained) return request(action == Action::request_lock_all ? lock_all : exclusive);
  --undrained_;
  report_if_drained();
}

void LockArbiter::request(Mode mode) {
  if (std::exchange(has_requested_[mode], true)) return;
  if (team_.rank != 0)
    send_to_parent(mode == lock_all ? Action::request_lock_all : Action::request_exclusive);
  else if (mode == mode_)
    begin_round(mode);
  else
    begin_drain();
}

void LockArbiter::begin_drain() {
  is_draining_ = true;
  undrained_ = send_to_children(Action::drain) + 1;
  report_if_drained();
}

void LockArbiter::report_if_drained() {
  if (!is_draining_ || holders_ > 0 || undrained_ != 1) return;
  undrained_ = 0;
  team_.rank == 0 ? begin_round(other_mode()) : send_to_parent(Action::drained);
}

// The waiters become holders at once, so that the next drain cannot take their turn.
void LockArbiter::begin_round(Mode mode) {
  assert(mode == mode_ || holders_ == 0);
  ++round_;
  mode_ = mode;
  is_draining_ = false;
  has_requested_ = {};
  holders_ += std::exchange(waiters_[mode], 0);
  ++grants_[mode];
  send_to_children(mode == lock_all ? Action::grant_lock_all : Action::grant_exclusive);
  if (waiters_[other_mode()] > 0) request(other_mode());
}

void LockArbiter::send(int rank, Action action) {
  Peers& peers = team_.endpoint.peers;
  peers.send(peers.at(*team_.group, rank), to_header(RmaHeader{team_.context, round_, action}));
}

int LockArbiter::send_to_children(Action action) {
  int children = 0;
  for (Size step = 1; (team_.rank & step) == 0 && step < team_.size() - team_.rank; step *= 2, ++children)
    send(team_.rank + static_cast<int>(step), action);
  return children;
}

}  // namespace weft::rma
