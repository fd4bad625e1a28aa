// Revocation and agreement, which work whoever dies. See docs/internals/fault-tolerance.md.
//
// Both rest on announcements. A rank passes an announcement to its neighbours in the SurvivorTree and keeps
// it. When a death gives it new neighbours, it passes it to those too. So if one living rank has it, all get
// it.
#pragma once

#include <deque>
#include <map>

#include "comm/communicator.hpp"
#include "comm/packed_service.hpp"

namespace weft {

// What the ranks of an agreement put in, and what each gets out.
struct Vote {
  // True if a member is dead that not all ranks have acknowledged.
  bool has_new_deaths() const { return dead.size() > acknowledged.size(); }

  std::array<int, 2> flags{~0, ~0};  // the AND over each group of an intercommunicator, the first one first
  std::vector<int> dead;             // of Team::members(), known to any rank
  std::vector<int> acknowledged;     // by all ranks
  Size oldest_open = 0;              // no rank waits for an earlier agreement of the communicator
};

class Recovery final : PackedService, Failures::Observer, StallObserver {
 public:
  // An exception from it becomes the error of the agreement's request.
  using OnDecided = std::function<void(const Vote&)>;

  Recovery(Endpoint& endpoint, Bootstrap& bootstrap);

  void revoke(const Communicator& comm);
  // Collective over the living members. Without `on_decided` the request is only there to answer the others.
  RequestPtr agree(Communicator& comm, int flag, OnDecided on_decided);
  // For a rank that knows that all members have arrived, and will not agree: ends the others' agreement.
  void skip_agreement(Communicator& comm);
  // The members that `vote` does not name as dead, as a new communicator. `agreement` is the number of the
  // vote.
  static CommunicatorRef survivors(const Communicator& comm, Size agreement, const Vote& vote);

  // Makes Bootstrap::abort end the processes of `members` and no others. Other jobs are asked to end theirs,
  // unless `exit_status` is negative.
  void limit_abort(const Group& members, int exit_status);

  // From now on, connect() opens the links of a communicator's tree. That makes recovery quick, and the death
  // of another job's process shows only on a link.
  void start_connecting();
  void connect(const Communicator& comm);
  bool has_announced() const { return serial_ > 0; }

 private:
  class Agreement;

  // Announcements on communicators that this process has freed are kept until this many have followed.
  static constexpr std::size_t latest_kept = 1024;

  enum class Kind : std::uint64_t { hello, ask, vote, decision, revoked, abandoned, deaths, abort };
  struct Topic {
    ContextId context;
    Kind kind;
    Size number;  // of an agreement, the sequence number of a collective, a hash of the dead, or an exit
                  // status
    auto operator<=>(const Topic&) const = default;
  };
  struct Announcement {
    GroupRef members;
    PackBuffer message;
    std::uint64_t serial;
    std::vector<int> told;
  };

  void on_death() override;
  void on_abandoned(const Team& team, int sequence) override;
  void on_packed(Peer& from, PackBuffer& message) override;
  void on_stall(const Call&, const Waitable&, os::Nanoseconds) override { on_fruitless_tests(); }
  void on_fruitless_tests() override;
  void run() override;
  bool may_run_in_background() const override { return true; }

  void send(ProcessId to, const PackBuffer& message);
  void learn_deaths(const Group& members, const std::vector<int>& dead);
  void on_notice(const Topic& topic, const GroupRef& members, int from);
  Announcement& keep(const Topic& topic, const GroupRef& members, PackBuffer message);
  Announcement* keep_skipped();  // returns the last
  void pass_on(Announcement& announcement);
  void forget_old();
  void on_agreement_message(Peer& from, const Topic& topic, PackBuffer& message);
  void advance_agreements();

  Bootstrap& bootstrap_;
  std::map<Topic, Announcement> announcements_;
  List<Agreement, Agreement> agreements_;  // the undecided ones, the oldest first
  std::deque<std::pair<Topic, GroupRef>> skipped_;
  std::uint64_t serial_ = 0;
  std::size_t most_kept_ = 0;
  bool has_news_ = false;                     // of deaths or revocations
  os::Nanoseconds close_collectives_at_ = 0;  // 0 if no death is pending
  bool connects_ = false;
  GroupRef connected_;  // the group of the latest communicator, which its duplicates share
};

}  // namespace weft
