// The locks of a window whose ranks share one node. They are words in shared memory, so taking one needs
// nothing from its target.
//
// Waiters take turns by ticket, so that a rank that polls under a lock starves nobody. A turn is only a
// courtesy with a time limit: a reader is never kept from a lock that only readers hold.
#pragma once

#include <atomic>
#include <cstdint>

#include "p2p/team.hpp"
#include "rma/spinlock.hpp"

namespace weft::rma {

enum class LockType : std::uint8_t { shared, exclusive };

struct LockWords {
  std::atomic<std::int32_t> holders;  // readers, or -1 - rank of the one writer
  std::atomic<std::uint32_t> tickets;
  std::atomic<std::uint32_t> served;
};

// What other processes share of one rank's window beside its memory; all zeros at first.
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
  void wait_for_turn(LockWords& words, LockType type);
  void wake_waiters(const LockWords& words) const;
  int try_lock_all_but(int held);

  const Team& team_;
  SharedLocks* shared_locks_;
};

}  // namespace weft::rma
