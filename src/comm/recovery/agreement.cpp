// Agreement, after Herault and others, "Practical scalable consensus for pseudo-synchronous distributed
// systems" (SC 2015). Votes are merged up the SurvivorTree, and the root announces the result as the
// decision.
//
// A rank votes again to each new parent. A new root decides only after all its children have voted, and a
// child that has the old root's decision announces that instead. So all ranks that live on get the same
// decision.
//
// A message for an agreement that has not begun is dropped. A parent therefore asks for the votes that it
// lacks.
#include <set>

#include "comm/contexts.hpp"
#include "comm/recovery/recovery.hpp"
#include "comm/recovery/survivor_tree.hpp"

namespace weft {
namespace {

PackBuffer& put_vote(PackBuffer&& packed, const Vote& vote) {
  return packed.put(vote.flags).put_list(vote.dead).put_list(vote.acknowledged).put(vote.oldest_open);
}

Vote take_vote(PackBuffer& packed) {
  return {packed.take<std::array<int, 2>>(), packed.take_list<int>(), packed.take_list<int>(),
          packed.take<Size>()};
}

}  // namespace

// As a Task it waits for its decision, which shows it to the progress thread and to deadlock detection.
class Recovery::Agreement final : public Request, public Hook<Agreement>, Task, Condition {
 public:
  Agreement(Recovery& owner, Communicator& comm, int flag, OnDecided on_decided)
      : topic{comm.context, Kind::decision, comm.agreements++},
        team(make_ref<Team>(comm.endpoint, comm.members(), comm.rank_among_members(), comm.context)),
        owner_(owner),
        on_decided_(std::move(on_decided)) {
    vote_.flags[comm.is_inter() && !comm.comes_first()] = flag;
    vote_.acknowledged = comm.endpoint.failures.dead_ranks(*team->group, comm.acknowledged);
    vote_.oldest_open = topic.number;
    for (const Agreement& other : owner.agreements_)
      if (other.topic.context == topic.context)
        vote_.oldest_open = std::min(vote_.oldest_open, other.topic.number);
    owner.agreements_.push_back(*this);
    condition = this;
    if (on_decided_) comm.endpoint.progress.schedule(*this);
  }
  ~Agreement() override {
    if (!holds()) owner_.agreements_.remove(*this);
    if (Task::is_linked()) Task::unlink();
  }

  // These two may delete the agreement.
  void advance() {
    vote_.dead = team->endpoint.failures.dead_ranks(*team->group);
    const SurvivorTree tree(team->rank, team->size(), vote_.dead);
    awaited_ = tree.children;
    std::erase_if(awaited_, [&](int child) { return voters_.contains(child); });
    for (const int child : awaited_)
      if (asked_.insert(child).second) owner_.send(team->group->at(child), header(Kind::ask));
    if (!awaited_.empty()) return;
    if (tree.parent < 0) return decide(-1);
    awaited_ = {tree.parent};
    if (std::exchange(voted_to_, tree.parent) != tree.parent)
      owner_.send(team->group->at(tree.parent), put_vote(header(Kind::vote), vote_));
  }

  void on_message(int from, Kind kind, PackBuffer& message) {
    if (kind == Kind::ask) {
      if (from == voted_to_) voted_to_ = -1;
      return advance();
    }
    Vote theirs = take_vote(message);
    owner_.learn_deaths(*team->group, theirs.dead);
    if (kind == Kind::decision) {
      vote_ = std::move(theirs);
      return decide(from);
    }
    for (const int side : {0, 1}) vote_.flags[side] &= theirs.flags[side];
    std::erase_if(vote_.acknowledged, [&](int rank) {
      return !std::binary_search(theirs.acknowledged.begin(), theirs.acknowledged.end(), rank);
    });
    vote_.oldest_open = std::min(vote_.oldest_open, theirs.oldest_open);
    voters_.insert(from);
    advance();
  }

  void describe(WaitRecord& record) const override {
    for (const int rank : awaited_) record.needs.push_back({Need::Kind::arrival, team.get(), rank});
  }

  const Topic topic;
  const Ref<Team> team;

 private:
  PackBuffer header(Kind kind) const { return PackBuffer().put(Topic{topic.context, kind, topic.number}); }

  void decide(int from) {
    auto& kept = owner_.announcements_;
    kept.erase(kept.lower_bound({topic.context, Kind::decision, 0}),
               kept.lower_bound({topic.context, Kind::decision, vote_.oldest_open}));
    Announcement& decision = owner_.keep(topic, team->group, put_vote(header(Kind::decision), vote_));
    decision.told = {from};
    owner_.pass_on(decision);
    owner_.agreements_.remove(*this);
    awaited_.clear();
    if (!on_decided_) complete();
  }

  bool holds() const override { return !owner_.agreements_.holds(*this); }
  bool may_run_in_background() const override { return true; }
  void run() override {
    try {
      on_decided_(vote_);
    } catch (const std::exception&) {
      set_error(current_error());
    }
    complete();
  }

  Recovery& owner_;
  const OnDecided on_decided_;
  Vote vote_;  // of the ranks that have been heard, and in the end the decision
  std::set<int> asked_, voters_;
  std::vector<int> awaited_;
  int voted_to_ = -1;
};

RequestPtr Recovery::agree(Communicator& comm, int flag, OnDecided on_decided) {
  std::unique_ptr<Agreement> made(new (endpoint_.pool) Agreement(*this, comm, flag, std::move(on_decided)));
  made->advance();
  return made;
}

// Unless something has failed, nobody is in the agreement. So its decision is only written down by run().
void Recovery::skip_agreement(Communicator& comm) {
  if (skipped_.size() == latest_kept) skipped_.pop_front();
  skipped_.push_back({{comm.context, Kind::decision, comm.agreements++}, comm.group});
  if (endpoint_.failures.is_intact(comm)) return;
  pass_on(*keep_skipped());
}

Recovery::Announcement* Recovery::keep_skipped() {
  Announcement* last = nullptr;
  for (; !skipped_.empty(); skipped_.pop_front()) {
    const auto& [topic, members] = skipped_.front();
    last = &keep(topic, members, put_vote(std::move(PackBuffer().put(topic)), {}));
  }
  return last;
}

void Recovery::on_agreement_message(Peer& from, const Topic& topic, PackBuffer& message) {
  const Topic decision{topic.context, Kind::decision, topic.number};
  for (Agreement& open : agreements_)
    if (open.topic == decision)
      return open.on_message(open.team->group->rank_of(from.id()).value(), topic.kind, message);
  if (const auto kept = announcements_.find(decision); kept != announcements_.end() && topic != decision)
    send(from.id(), kept->second.message);
}

void Recovery::advance_agreements() {
  for (auto next = agreements_.begin(); next != agreements_.end();) (*next++).advance();
}

CommunicatorRef Recovery::survivors(const Communicator& comm, Size agreement, const Vote& vote) {
  const GroupRef members = comm.members();
  const auto without_dead = [&](const GroupRef& group) {
    std::vector<RankRange> dead;
    for (const int member : vote.dead)
      if (const std::optional<int> rank = group->rank_of(members->at(member)))
        dead.push_back({*rank, *rank, 1});
    return dead.empty() ? group : exclude(*group, dead);
  };
  const GroupRef local = without_dead(comm.local_group),
                 remote = comm.is_inter() ? without_dead(comm.group) : local;
  if (remote->size() == 0 || !local->rank_of(comm.endpoint.identity.self))
    fail(ErrorClass::proc_failed, "no process on the other side of {} is left", comm.label());
  return Communicator::between(comm.endpoint, local, remote,
                               derive_context(comm.context, ContextPurpose::shrink, agreement));
}

}  // namespace weft
