// Knows which processes are dead and which contexts are closed, and so which operations must fail. See
// docs/internals/fault-tolerance.md.
//
// Revoking a communicator closes its contexts. A rank that gives up a collective call because of a death
// closes that team's context from the call's sequence number on, since other ranks may be waiting for its
// part.
#pragma once

#include <map>
#include <vector>

#include "p2p/peers.hpp"

namespace weft {

class Failures : NonMovable {
 public:
  // Passes on to other processes what this one has learnt.
  class Observer {
   public:
    virtual void on_death() = 0;
    virtual void on_abandoned(const Team& team, int sequence) = 0;

   protected:
    ~Observer() = default;
  };

  static constexpr int all_tags = -1;

  explicit Failures(const Peers& peers) : peers_(peers) {}

  bool any() const { return version_ != 0; }
  // False if an operation of the team may have to fail.
  bool is_intact(const Team& team) const { return team.intact_at == version_ || check(team); }
  // Why an operation with `rank` cannot complete, or null. With `no_process`, why none with this tag can.
  const Error* of(const Team& team, int rank = no_process, int tag = 0) const {
    return is_intact(team) ? nullptr : find(team, rank, tag);
  }
  // The same for a wait on other ranks of `team` that no request is behind, as in shared memory.
  const Error* of(const Team& team, const Waitable& what) const {
    return is_intact(team) ? nullptr : find(what);
  }
  void throw_if_any(const Team& team, int rank = no_process, int tag = 0) const {
    if (const Error* failure = of(team, rank, tag)) [[unlikely]]
      throw Error(*failure);
  }

  // In the order in which this process has learnt of them.
  const std::vector<ProcessId>& dead() const { return dead_; }
  const Error* death_of(ProcessId process) const;
  // In ascending order. Only the first `count` of dead() are looked for.
  std::vector<int> dead_ranks(const Group& group, std::size_t count = SIZE_MAX) const;
  const Error* closure_of(ContextId context, int tag) const;

  // After these three, Messenger::fail_requests must be called.
  void add_death(ProcessId process, bool is_of_own_job);
  void note_lost_peer() { ++version_; }
  // False if the context was closed from that tag on already.
  bool close(ContextId context, int first_tag, const Error& why);

  // For a context that is no longer in use.
  void forget(ContextId context) { closures_.erase(context); }

  Observer* observer = nullptr;

 private:
  struct Closure {
    int first_tag;
    Error why;
  };

  bool check(const Team& team) const;
  const Error* find(const Team& team, int rank, int tag) const;
  const Error* find(const Waitable& what) const;
  const Error* of_any_member(const Group& group, std::size_t acknowledged) const;

  const Peers& peers_;
  std::uint64_t version_ = 0;
  std::vector<ProcessId> dead_;
  std::map<ProcessId, Error> deaths_;
  std::map<ContextId, Closure> closures_;
};

}  // namespace weft
