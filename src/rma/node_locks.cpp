#include "rma/node_locks.hpp"

#include "node/memory.hpp"

namespace weft::rma {
namespace {

constexpr os::Nanoseconds longest_deference = 20 * os::millisecond;

bool has_waiters(const LockWords& words) { return words.tickets.load() != words.served.load(); }

}  // namespace

bool NodeLocks::try_lock(LockWords& words, LockType type) const {
  std::int32_t holders = words.holders.load();
  if (type == LockType::exclusive)
    return holders == 0 && words.holders.compare_exchange_strong(holders, -1 - team_.rank);
  while (holders >= 0)
    if (words.holders.compare_exchange_weak(holders, holders + 1)) return true;
  return false;
}

void NodeLocks::lock(int rank, LockType type) {
  LockWords& words = shared_locks_[rank].lock;
  if (has_waiters(words) || !try_lock(words, type)) wait_in_queue(words, type);
}

void NodeLocks::wait_in_queue(LockWords& words, LockType type) {
  Endpoint& endpoint = team_.endpoint;
  const std::uint32_t ticket = words.tickets.fetch_add(1);
  const os::Nanoseconds overdue = endpoint.scheduler.now() + longest_deference;
  const auto may_try = [&] {
    return static_cast<std::int32_t>(words.served.load() - ticket) >= 0 || endpoint.scheduler.now() > overdue;
  };
  const Described awaited([&](WaitRecord& record) {
    const std::int32_t holders = words.holders.load();
    if (holders < 0)
      record.needs.push_back({Need::Kind::release, &team_, -1 - holders});
    else if (holders > 0 && type == LockType::exclusive)
      record.needs.push_back({Need::Kind::release, &team_, any_source});
  });

  bool is_held = false;
  endpoint.progress.wait_until(awaited, [&] {
    is_held = is_held || (may_try() && try_lock(words, type));
    return is_held || endpoint.failures.of(team_);
  });
  words.served.fetch_add(1);
  if (!is_held) endpoint.failures.throw_if_any(team_);
  if (type == LockType::shared) wake_waiters(words);
}

void NodeLocks::unlock(int rank, LockType type) {
  LockWords& words = shared_locks_[rank].lock;
  assert(type == LockType::exclusive ? words.holders == -1 - team_.rank : words.holders > 0);
  if (type == LockType::exclusive)
    words.holders.store(0);
  else if (words.holders.fetch_sub(1) > 1)
    return;
  wake_waiters(words);
}

void NodeLocks::wake_waiters(const LockWords& words) const {
  if (!has_waiters(words)) return;
  NodeMemory& node = *team_.endpoint.node_memory;
  for (int index = 0; index < node.local_count(); ++index) node.wake(index);
}

// lock_all never waits while it holds a lock, or it could deadlock with a rank that takes two exclusively.
void NodeLocks::lock_all() {
  int first = 0;
  while (first + 1 < team_.size() && !has_waiters(shared_locks_[first].lock)) ++first;
  while (first >= 0) {
    lock(first, LockType::shared);
    first = try_lock_all_but(first);
  }
}

// Returns -1 if it got all locks. Otherwise it releases them all, and returns the rank whose lock was busy.
int NodeLocks::try_lock_all_but(int held) {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (rank == held || try_lock(shared_locks_[rank].lock, LockType::shared)) continue;
    for (int earlier = 0; earlier < rank; ++earlier) unlock(earlier, LockType::shared);
    if (held > rank) unlock(held, LockType::shared);
    return rank;
  }
  return -1;
}

void NodeLocks::unlock_all() {
  for (int rank = 0; rank < team_.size(); ++rank) unlock(rank, LockType::shared);
}

}  // namespace weft::rma
