// The three ways to synchronise a window: fences; post, start, complete and wait (PSCW); and locks. A call
// outside its epoch throws ErrorClass::rma_sync and changes nothing.
//
// A call that ends an epoch does all its work before it throws the error of a failed access. So the other
// ranks go on, and the window stays usable.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "os/processor.hpp"
#include "rma/all_to_all_fence.hpp"
#include "rma/lock_arbiter.hpp"
#include "rma/lock_queue.hpp"
#include "rma/targets.hpp"

namespace weft::rma {

class Epochs : NonMovable {
 public:
  Epochs(CollectiveTeam& team, WindowMemory& memory, Targets& targets, OriginEngine& engine);

  // Checks that an epoch allows an access to `rank`, and returns that target, located.
  Target& open(int rank) {
    Target& target = targets_.at(rank);
    if (target.checked_in_epoch != epoch_number_) [[unlikely]]
      check_access(target);
    return target;
  }
  bool is_passive() const { return locks_ > 0 || lock_all_ != LockAll::none; }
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
    if (lock_all_ == LockAll::none && target.lock_state == Target::LockState::none) [[unlikely]]
      reject_unlocked(rank);
    order_stores();
    poll_sometimes();
    if (target.channel) finish(target.channel, reach);
    team_.endpoint.failures.throw_if_any(team_);
  }
  void flush_all(Reach reach);
  // Completes the accesses at the origin, in an epoch of any kind. Errors are left for the end of the epoch.
  void complete_locally() { drain(nullptr, Reach::origin); }
  void sync();

  void check_all_closed() const;
  // Collective: all accesses by all ranks are complete afterwards.
  void quiesce();

  // A program that spins on mapped memory never enters a wait. It must still serve other ranks now and then,
  // and yield the core to them.
  void poll_sometimes() {
    if (--calls_until_poll_ <= 0) [[unlikely]]
      poll_once();
  }

  void on_message(Peer& from, const RmaHeader& header);

 private:
  enum class LockAll : std::uint8_t { none, assumed, granted };

  // Starting another kind of epoch shows that the last fence did not start one.
  void begin_unfenced() {
    is_fenced_ = false;
    ++epoch_number_;
  }
  void check_access(Target& target);
  void check_no_access_epoch() const;
  void check_no_locks() const;
  void check_exposed() const;
  void check_not_exposed() const;
  [[noreturn]] void reject_unlocked(int rank) const;

  void order_stores() {
    if (has_stored_ || !os::keeps_loads_in_order) os::full_barrier();
    has_stored_ = false;
  }
  void quiesce_all_to_all(AllToAllFence& all_to_all);
  void drain(Channel* channel, Reach reach = Reach::target);
  void finish(Channel* channel, Reach reach);
  void poll_once();

  std::vector<int> ranks_of(const Group& group) const;
  void signal(Peer& to, Action action);
  Peer& peer(int rank) const;
  void wait_for_all(std::vector<int>& missing, std::multiset<int>& arrived);

  void map_node_locks();
  void lock_by_messages(Target& target);
  bool wait_for_grant(const Target& target, os::Nanoseconds deadline = INT64_MAX);
  void release_lock(Target& target);

  CollectiveTeam& team_;
  WindowMemory& memory_;
  Targets& targets_;
  OriginEngine& origin_engine_;
  std::uint64_t epoch_number_ = 1;  // changes whenever an access epoch ends or begins
  bool has_stored_ = false;
  int calls_until_poll_ = 0;

  bool is_fenced_ = false;  // a fence may have begun an epoch
  bool is_fence_used_ = false;
  std::optional<AllToAllFence> all_to_all_;  // for a small window whose accesses may be messages

  std::optional<std::vector<int>> started_;
  std::optional<std::vector<int>> exposed_to_;  // the origins that have not completed yet
  std::multiset<int> posts_, completions_;      // the ranks whose message has arrived and not been waited for

  int locks_ = 0;
  LockAll lock_all_ = LockAll::none;
  std::optional<NodeLocks> node_locks_;  // from the first lock on, if the window is on one node
  LockQueue lock_queue_;
  LockArbiter arbiter_{team_};
};

}  // namespace weft::rma
