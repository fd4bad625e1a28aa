// MPI_Win_lock for a window whose ranks share one node. The locks are words in shared memory, so taking one
// needs nothing from its target.
//
// Waiters take tickets and try the lock in ticket order, so that a rank that locks in a polling loop starves
// nobody. A waiter defers to earlier tickets only for a limited time. A shared request is thus never kept for
// good from a lock that only shared holders have.
#pragma once

#include "p2p/team.hpp"
#include "rma/spinlock.hpp"

namespace weft::rma {

enum class LockType : std::uint8_t { shared, exclusive };

struct LockWords {
  std::atomic<std::int32_t> holders;  // the number of shared holders, or -1 - rank of the exclusive one
  std::atomic<std::uint32_t> tickets;
  std::atomic<std::uint32_t> served;
};

// The locks of one rank's part of a window. They lie in shared memory, and are all zeros at first.
struct SharedLocks {
  alignas(cache_line) Spinlock spinlock;
  alignas(cache_line) LockWords lock;
};

class NodeLocks {
 public:
  NodeLocks(const Team& team, SharedLocks* shared_locks) : team_(team), shared_locks_(shared_locks) {}

  void lock(int rank, LockType type);
  void unlock(int rank, LockType type);
  void lock_all();
  void unlock_all();

 private:
  bool try_lock(LockWords& words, LockType type) const;
  void wait_in_queue(LockWords& words, LockType type);
  void wake_waiters(const LockWords& words) const;
  int try_lock_all_but(int held);

  const Team& team_;
  SharedLocks* shared_locks_;
};

}  // namespace weft::rma
