// The three ways to synchronise: fences; post, start, complete and wait; and locks. A call outside its epoch
// throws ErrorClass::rma_sync and changes nothing.
//
// A call that ends an epoch does all its work before it throws the error of an access that was refused, so
// the other ranks go on and the window stays usable.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "os/barrier.hpp"
#include "rma/lock_arbiter.hpp"
#include "rma/lock_queue.hpp"
#include "rma/roll_call.hpp"
#include "rma/targets.hpp"

namespace weft::rma {

class Epochs : Pinned {
 public:
  Epochs(CollectiveTeam& team, Flavor flavor, const WindowMemory& memory, Targets& targets, Courier& courier);

  // The target of an access, ready for it.
  Target& open(int rank) {
    Target& target = targets_.at(rank);
    if (target.cleared_in != stamp_) [[unlikely]]
      clear(target);
    return target;
  }
  bool is_passive() const { return locks_ > 0 || all_ != All::none; }
  // Call after a store to mapped memory.
  void note_store() { has_stored_ = true; }

  void fence(bool is_last);

  // `is_checked` is false under MPI_MODE_NOCHECK.
  void post(const Group& origins, bool is_checked);
  void start(const Group& targets, bool is_checked);
  void complete();
  void wait();
  bool test();

  void lock(int rank, LockType type, bool is_checked);
  void unlock(int rank);
  void lock_all(bool is_checked);
  void unlock_all();

  enum class Reach : std::uint8_t { origin, target };
  void flush(int rank, Reach reach) {
    Target& target = targets_.at(rank);
    if (all_ == All::none && target.hold == Target::Hold::none) [[unlikely]]
      reject_unlocked(rank);
    order_stores();
    keep_moving();
    if (target.channel) finish(target.channel, reach);
  }
  void flush_all(Reach reach);
  void sync();

  void check_all_closed() const;
  // Collective: all accesses by all ranks are complete afterwards.
  void quiesce();

  // A loop that polls mapped memory never has to wait. Now and then it must still serve other ranks, and
  // let them have the core.
  void keep_moving() {
    if (--calls_until_poll_ <= 0) [[unlikely]]
      take_a_turn();
  }

  void on_message(Peer& from, const Order& order);

 private:
  enum class All : std::uint8_t { none, assumed, granted };

  // Another kind of epoch shows that the last fence began none.
  void begin_unfenced() {
    is_fenced_ = false;
    ++stamp_;
  }
  void clear(Target& target);
  void check_no_access_epoch() const;
  void check_no_locks() const;
  void check_exposed() const;
  void check_not_exposed() const;
  [[noreturn]] void reject_unlocked(int rank) const;

  void order_stores() {
    if (has_stored_ || !os::keeps_loads_in_order) os::full_barrier();
    has_stored_ = false;
  }
  void quiesce_by_roll_call(RollCall& roll_call);
  void drain(Channel* channel, Reach reach = Reach::target);
  void finish(Channel* channel, Reach reach);
  void take_a_turn();

  std::vector<int> ranks_of(const Group& group) const;
  void signal(Peer& to, Action action);
  Peer& peer(int rank) const;
  void wait_for_all(std::vector<int>& missing, std::multiset<int>& come);

  void lock_by_messages(Target& target);
  bool wait_for_grant(const Target& target, os::Nanoseconds deadline = INT64_MAX);
  void release_lock(Target& target);

  CollectiveTeam& team_;
  Targets& targets_;
  Courier& courier_;
  const bool may_be_refused_;  // only the target knows whether an access is in range
  std::uint64_t stamp_ = 1;    // changes whenever an access epoch ends or begins
  bool has_stored_ = false;
  int calls_until_poll_ = 0;

  bool is_fenced_ = false;  // a fence may have begun an epoch
  bool is_fence_used_ = false;
  std::optional<RollCall> roll_call_;  // of a small window in which messages carry accesses

  std::optional<std::vector<int>> started_;
  std::optional<std::vector<int>> exposed_to_;  // those that have not completed yet
  std::multiset<int> posts_, completions_;      // that have come and not been waited for

  int locks_ = 0;
  All all_ = All::none;
  std::optional<NodeLocks> node_locks_;
  LockQueue lock_queue_;
  LockArbiter arbiter_{team_};
};

}  // namespace weft::rma
