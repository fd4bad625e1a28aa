#include "watch/deadlock/detector.hpp"

namespace weft::watch {

// The ranks of a wider clause, such as a wildcard receive's, are queried only during a search.
constexpr std::size_t widest_followed = 8;
// A rank that has not replied after this time, plus the network's delay, is outside MPI and counts as active.
constexpr os::Nanoseconds base_reply_timeout = 400 * os::millisecond;
constexpr os::Nanoseconds confirmation_time = 3 * os::second;

os::Nanoseconds DeadlockDetector::reply_timeout() const {
  return base_reply_timeout + 2 * slowest_round_trip_;
}

os::Nanoseconds DeadlockDetector::idle_time_of(int rank) const {
  if (rank == self()) return INT64_MAX;
  const os::Nanoseconds now = endpoint_.scheduler.now();
  const auto asked = sent_at_.find(rank);
  const bool is_late = asked != sent_at_.end() && now - asked->second > reply_timeout();
  if (is_late || !graph_.contains(rank)) return 0;
  return graph_.at(rank).idle_time + (now - replied_at_.at(rank));
}

os::Nanoseconds DeadlockDetector::idle_time(const Observation& own) const {
  if (own.wait_for.clauses.empty()) return own.is_blocked ? own.stall : 0;
  os::Nanoseconds longest = 0;
  for (const Clause& clause : own.wait_for.clauses) {
    os::Nanoseconds shortest = own.stall;
    if (clause.size() <= widest_followed)
      for (const WaitForEdge edge : clause) shortest = std::min(shortest, idle_time_of(edge.rank));
    longest = std::max(longest, shortest);
  }
  return longest;
}

bool DeadlockDetector::is_unchanged_wait(int rank, const WaitForRecord& wait_for) const {
  return !wait_for.clauses.empty() && graph_.contains(rank) && graph_.at(rank).digest == wait_for.digest;
}

bool DeadlockDetector::may_explore(int rank) const {
  return endpoint_.identity.size <= largest_job_without_priorities || priority(rank) <= priority(self());
}

std::set<int> DeadlockDetector::ranks_to_query() const {
  const WaitForRecord& own = graph_.at(self());
  std::set<int> found{self()};
  const auto is_explorable = [&](WaitForEdge edge) { return may_explore(edge.rank); };
  for (std::vector<int> pending{self()}; own.idle_time >= suspicious_idle_time && !pending.empty();) {
    const auto wait_for = graph_.find(pending.back());
    pending.pop_back();
    if (wait_for == graph_.end() || wait_for->second.idle_time < suspicious_idle_time / 2) continue;
    const auto follow = [&](const Clause& clause) {
      if (!std::ranges::all_of(clause, is_explorable)) return;
      for (const WaitForEdge edge : clause)
        if (found.size() < most_explored_ranks && found.insert(edge.rank).second)
          pending.push_back(edge.rank);
    };
    std::for_each(wait_for->second.clauses.begin(), wait_for->second.clauses.end(), follow);
    follow(wait_for->second.background);
  }
  for (const Clause& clause : own.clauses)
    if (clause.size() <= widest_followed)
      for (const WaitForEdge edge : clause) found.insert(edge.rank);
  return found;
}

void DeadlockDetector::tick(const Observation& own) {
  WaitForRecord wait_for = own.wait_for;
  if (!is_unchanged_wait(self(), wait_for)) slowest_round_trip_ = 0;
  wait_for.idle_time = idle_time(own);
  graph_[self()] = std::move(wait_for);
  const std::set<int> wanted = ranks_to_query();
  const auto is_unwanted = [&](const auto& entry) { return !wanted.contains(entry.first); };
  std::erase_if(graph_, is_unwanted);
  std::erase_if(replied_at_, is_unwanted);
  // On a slow network, query less often, so as not to hold up the program's own messages.
  const os::Nanoseconds stale_before = endpoint_.scheduler.now() - 2 * slowest_round_trip_;
  for (const int rank : wanted)
    if (!replied_at_.contains(rank) || replied_at_.at(rank) <= stale_before) query_record(rank);
  look_for_candidate();
}

void DeadlockDetector::query_record(int rank) {
  if (rank == self() || sent_at_.contains(rank)) return;
  if (queries_.send_query(rank, QueryKind::wait_for, PackBuffer().put(graph_.at(self()).is_finalizing),
                          [this, rank](PackBuffer& reply) { on_record(rank, WaitForRecord::take(reply)); }))
    sent_at_[rank] = endpoint_.scheduler.now();
}

// A newly reached rank's edges are followed at once, so a long cycle does not take a tick for each member.
void DeadlockDetector::on_record(int rank, WaitForRecord wait_for) {
  replied_at_[rank] = endpoint_.scheduler.now();
  // A rank that is still in the same wait replied at once, so the delay was the network's. It may instead
  // have been stopped by a signal, so one reply can raise the estimate only to the current timeout.
  if (is_unchanged_wait(rank, wait_for))
    slowest_round_trip_ =
        std::clamp(replied_at_[rank] - sent_at_.at(rank), slowest_round_trip_, reply_timeout());
  assert(sent_at_.contains(rank));
  sent_at_.erase(rank);
  const bool is_new = graph_.insert_or_assign(rank, std::move(wait_for)).second;
  if (!is_new || graph_.at(self()).idle_time < suspicious_idle_time) return;
  for (const int other : ranks_to_query())
    if (!graph_.contains(other)) query_record(other);
  if (sent_at_.empty()) look_for_candidate();
}

void DeadlockDetector::look_for_candidate() {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (graph_.at(self()).idle_time < suspicious_idle_time ||
      (candidate_ && now - candidate_->since < confirmation_time))
    return;
  DeadlockedSet set = find_deadlocked_set(graph_, self());
  const auto is_unfit = [&](int member) {
    // A rank in MPI_Finalize has no edges to those that wait for it and would not find this set itself, so
    // its priority does not count.
    return !(may_explore(member) || graph_.at(member).is_finalizing) ||
           queries_.is_overdue(member, confirmation_time);
  };
  if (set.members.empty() || std::any_of(set.members.begin(), set.members.end(), is_unfit)) return;
  candidate_ = std::make_shared<Candidate>(Candidate{std::move(set), {}, now});
  for (const int member : candidate_->set.members) candidate_->digests[member] = graph_.at(member).digest;
  query_members(candidate_, QueryKind::flush);
}

// Confirms a candidate in two rounds: all members flush their links, then all send their records again. This
// rank queries itself like any other member.
void DeadlockDetector::query_members(const std::shared_ptr<Candidate>& candidate, QueryKind kind) {
  RankSet members;
  for (const int member : candidate->set.members) members.add(member);
  PackBuffer query;
  if (kind == QueryKind::wait_for) query.put(false);
  if (kind == QueryKind::flush)
    for (const RankSet::Range range : members.ranges()) query.put(range);

  candidate->awaited = candidate->set.members.size();
  for (const int member : candidate->set.members) {
    queries_.send_query(member, kind, query, [=, this](PackBuffer& reply) {
      const auto is_unchanged = [&](const WaitForRecord& again) {
        return !again.clauses.empty() && again.digest == candidate->digests.at(member);
      };
      if (!(kind == QueryKind::flush ? reply.take<bool>() : is_unchanged(WaitForRecord::take(reply)))) {
        if (candidate_ == candidate) candidate_ = nullptr;
      } else if (--candidate->awaited > 0) {
        return;
      } else if (kind == QueryKind::flush) {
        query_members(candidate, QueryKind::wait_for);
      } else if (!proven_) {
        proven_ = candidate->set;
        proven_at_ = endpoint_.scheduler.now();
      }
    });
  }
}

// A rank in MPI_Finalize never helps a requester outside it, so it then reports only its own idle time.
void DeadlockDetector::serve_wait_for(Observation own, PackBuffer& query, QueryService::Requester requester) {
  const bool requester_is_finalizing = query.take<bool>();
  own.wait_for.idle_time =
      own.wait_for.is_finalizing && !requester_is_finalizing ? own.stall : idle_time(own);
  queries_.reply(requester, own.wait_for.pack());
}

void DeadlockDetector::serve_flush(PackBuffer& query, QueryService::Requester requester) {
  RankSet members;
  while (!query.empty()) members.add(query.take<RankSet::Range>());
  queries_.flush(
      [&](int rank) { return members.contains(rank); },
      [this, requester](bool is_flushed) { queries_.reply(requester, PackBuffer().put(is_flushed)); });
}

}  // namespace weft::watch
