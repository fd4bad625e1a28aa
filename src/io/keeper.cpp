#include "io/keeper.hpp"

#include <algorithm>
#include <climits>
#include <exception>
#include <utility>

#include "io/errand.hpp"

namespace weft::io {
namespace {

constexpr int petition_tag = 0;

}  // namespace

Keeper::Keeper(Ref<Team> team) : team_(std::move(team)) {
  if (team_->rank == 0) listen();
}

Keeper::~Keeper() {
  // A petition is one small message, so a receive is either unmatched, and ends at once, or done.
  if (arrival_ && !arrival_->is_done()) arrival_->cancel();
  if (team_->rank == 0 && block_.size > 0) team_->endpoint.node_memory->discard(block_);
  if (uses_service_thread_) team_->endpoint.progress.release_service_thread();
}

SharedBlock Keeper::publish_pointer(bool is_on_one_node) {
  try {
    if (team_->size() > 1 && is_on_one_node && team_->endpoint.node_memory)
      block_ = team_->endpoint.node_memory->allocate(sizeof(std::atomic<Size>));
  } catch (const Error&) {
    // `ulimit -f` can use up the node's shared memory, which is no reason to fail the open.
  }
  if (block_.size == 0) stay_available();
  return block_;
}

std::atomic<Size>& Keeper::pointer() {
  if (block_.size == 0) return private_pointer_;
  if (!mapping_.data()) mapping_ = team_->endpoint.node_memory->map(block_);
  return *reinterpret_cast<std::atomic<Size>*>(mapping_.data());
}

int Keeper::new_ticket() { return last_ticket_ = last_ticket_ % (INT_MAX - 1) + 1; }

Size Keeper::ask(Petition petition, int ticket) {
  petition.rank = team_->rank;
  petition.ticket = ticket;
  Size answer = 0;
  Status status;
  team_->endpoint.messenger.send({*team_, 0, petition_tag}, Buffer::of(petition));
  team_->endpoint.messenger.receive({*team_, 0, ticket}, Buffer::of(answer), status);
  return answer;
}

Size Keeper::advance_pointer(Size by) {
  if (team_->rank != 0 && block_.size == 0)
    return ask({.kind = Petition::Kind::advance, .end = by}, new_ticket());
  Size before = pointer();
  while (!pointer().compare_exchange_weak(before, before + std::min(by, INT64_MAX - before))) {
  }
  return before;
}

Keeper::Lock::Lock(Keeper& keeper, Size first, Size end, bool is_exclusive)
    : keeper_(keeper), ticket_(keeper.new_ticket()) {
  const auto kind = is_exclusive ? Petition::Kind::lock_exclusive : Petition::Kind::lock_shared;
  try {
    keeper_.ask({.kind = kind, .first = first, .end = end}, ticket_);
  } catch (const std::exception&) {
    // The request may have reached rank 0, where it would block the other ranks.
    keeper_.unlock(ticket_);
    throw;
  }
}

void Keeper::unlock(int ticket) noexcept {
  try {
    ask({Petition::Kind::unlock}, ticket);
  } catch (const std::exception&) {
    // Rank 0 is gone, and its locks with it. The next call that needs it says so.
  }
}

void Keeper::stay_available() {
  if (team_->rank != 0 || team_->size() == 1 || uses_service_thread_) return;
  team_->endpoint.progress.start_service_thread();
  uses_service_thread_ = true;
}

void Keeper::listen() {
  do {
    arrival_ =
        team_->endpoint.messenger.start_receive({*team_, any_source, petition_tag}, Buffer::of(arriving_));
    if (!arrival_->is_done()) return arrival_->notify(*this);
  } while (take_arrival());
}

// Inside the poll, like a window's target, because the service thread runs no tasks.
void Keeper::on_done(Request&) {
  if (take_arrival()) listen();
}

// False if no more will come.
bool Keeper::take_arrival() {
  if (arrival_->error() || arrival_->status.cancelled) return false;
  team_->endpoint.progress.note_event();
  serve(arriving_);
  return true;
}

void Keeper::serve(const Petition& petition) {
  if (petition.kind == Petition::Kind::advance) return answer(petition, advance_pointer(petition.end));
  if (petition.kind == Petition::Kind::unlock) {
    locks_.remove_if([&](const Holder& holder) {
      return holder.petition.rank == petition.rank && holder.petition.ticket == petition.ticket;
    });
    answer(petition, 0);
  } else {
    locks_.push_back({petition});
  }
  grant_locks();
}

// A lock waits for all earlier ones that conflict with it, granted or not, so no writer starves.
void Keeper::grant_locks() {
  for (auto later = locks_.begin(); later != locks_.end(); ++later) {
    const auto conflicts = [&](const Holder& earlier) {
      const Petition &a = earlier.petition, &b = later->petition;
      return a.first < b.end && b.first < a.end &&
             (a.kind == Petition::Kind::lock_exclusive || b.kind == Petition::Kind::lock_exclusive);
    };
    if (later->is_granted || std::any_of(locks_.begin(), later, conflicts)) continue;
    later->is_granted = true;
    answer(later->petition, 0);
  }
}

void Keeper::answer(const Petition& petition, Size value) {
  send_and_forget({*team_, petition.rank, static_cast<int>(petition.ticket)}, value);
}

}  // namespace weft::io
