#include "watch/inquiry.hpp"

#include <algorithm>

#include "watch/rank_set.hpp"

namespace weft::watch {
namespace {

// The ranks of a wider clause, such as a wildcard, are asked only when there is a suspicion.
constexpr std::size_t widest_followed = 8;
// A rank that takes this much longer to answer than the network explains is outside MPI, which counts as
// life.
constexpr os::Nanoseconds answer_time = 400 * os::millisecond;
constexpr os::Nanoseconds confirmation_time = 3 * os::second;

}  // namespace

os::Nanoseconds Inquiry::patience() const { return answer_time + 2 * slowest_trip_; }

os::Nanoseconds Inquiry::quiet_of(int rank) const {
  if (rank == self()) return INT64_MAX;
  const os::Nanoseconds now = endpoint_.scheduler.now();
  const auto asked = asked_at_.find(rank);
  const bool is_late = asked != asked_at_.end() && now - asked->second > patience();
  if (is_late || !heard_.contains(rank)) return 0;
  return heard_.at(rank).quiet + (now - heard_at_.at(rank));
}

os::Nanoseconds Inquiry::quiet(const Observation& own) const {
  if (own.testimony.clauses.empty()) return own.is_shut_in ? own.stall : 0;
  os::Nanoseconds longest = 0;
  for (const Clause& clause : own.testimony.clauses) {
    os::Nanoseconds shortest = own.stall;
    if (clause.size() <= widest_followed)
      for (const Hope hope : clause) shortest = std::min(shortest, quiet_of(hope.rank));
    longest = std::max(longest, shortest);
  }
  return longest;
}

bool Inquiry::is_as_before(int rank, const Testimony& testimony) const {
  return !testimony.clauses.empty() && heard_.contains(rank) && heard_.at(rank).digest == testimony.digest;
}

bool Inquiry::may_explore(int rank) const {
  return endpoint_.identity.size <= largest_without_precedence || precedence(rank) <= precedence(self());
}

std::set<int> Inquiry::witnesses() const {
  const Testimony& own = heard_.at(self());
  std::set<int> found{self()};
  const auto is_mine = [&](Hope hope) { return may_explore(hope.rank); };
  for (std::vector<int> pending{self()}; own.quiet >= suspicious_quiet && !pending.empty();) {
    const auto testimony = heard_.find(pending.back());
    pending.pop_back();
    if (testimony == heard_.end() || testimony->second.quiet < suspicious_quiet / 2) continue;
    const auto follow = [&](const Clause& clause) {
      if (!std::all_of(clause.begin(), clause.end(), is_mine)) return;
      for (const Hope hope : clause)
        if (found.size() < most_witnesses && found.insert(hope.rank).second) pending.push_back(hope.rank);
    };
    std::for_each(testimony->second.clauses.begin(), testimony->second.clauses.end(), follow);
    follow(testimony->second.background);
  }
  for (const Clause& clause : own.clauses)
    if (clause.size() <= widest_followed)
      for (const Hope hope : clause) found.insert(hope.rank);
  return found;
}

void Inquiry::tend(const Observation& own) {
  Testimony testimony = own.testimony;
  if (!is_as_before(self(), testimony)) slowest_trip_ = 0;
  testimony.quiet = quiet(own);
  heard_[self()] = std::move(testimony);
  const std::set<int> wanted = witnesses();
  const auto is_unwanted = [&](const auto& entry) { return !wanted.contains(entry.first); };
  std::erase_if(heard_, is_unwanted);
  std::erase_if(heard_at_, is_unwanted);
  // On a slow network the questions must leave room for the program's own messages.
  const os::Nanoseconds stale_before = endpoint_.scheduler.now() - 2 * slowest_trip_;
  for (const int rank : wanted)
    if (!heard_at_.contains(rank) || heard_at_.at(rank) <= stale_before) question(rank);
  weigh();
}

void Inquiry::question(int rank) {
  if (rank == self() || asked_at_.contains(rank)) return;
  if (post_.ask(rank, Topic::testimony, PackBuffer().put(heard_.at(self()).is_leaving),
                [this, rank](PackBuffer& answer) { hear(rank, Testimony::take(answer)); }))
    asked_at_[rank] = endpoint_.scheduler.now();
}

// A new witness is followed up at once, so that a long cycle does not take a round for each member.
void Inquiry::hear(int rank, Testimony testimony) {
  heard_at_[rank] = endpoint_.scheduler.now();
  // A rank that has been in one wait all along answered at once, so the time was the network's. Or it was
  // stopped, which is why one answer can add only so much.
  if (is_as_before(rank, testimony))
    slowest_trip_ = std::clamp(heard_at_[rank] - asked_at_.at(rank), slowest_trip_, patience());
  asked_at_.erase(rank);
  const bool is_new = heard_.insert_or_assign(rank, std::move(testimony)).second;
  if (!is_new || heard_.at(self()).quiet < suspicious_quiet) return;
  for (const int witness : witnesses())
    if (!heard_.contains(witness)) question(witness);
  if (asked_at_.empty()) weigh();
}

void Inquiry::weigh() {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (heard_.at(self()).quiet < suspicious_quiet ||
      (suspicion_ && now - suspicion_->since < confirmation_time))
    return;
  Knot knot = find_knot(heard_, self());
  const auto is_unfit = [&](int member) {
    // A rank in MPI_Finalize does not know who waits for it, and could not find this knot.
    return !(may_explore(member) || heard_.at(member).is_leaving) ||
           post_.is_overdue(member, confirmation_time);
  };
  if (knot.members.empty() || std::any_of(knot.members.begin(), knot.members.end(), is_unfit)) return;
  suspicion_ = std::make_shared<Suspicion>(Suspicion{std::move(knot), {}, now});
  for (const int member : suspicion_->knot.members) suspicion_->digests[member] = heard_.at(member).digest;
  ask_members(suspicion_, Topic::flush);
}

// First to flush, and when all have, to testify again. This rank answers itself like any other.
void Inquiry::ask_members(const std::shared_ptr<Suspicion>& suspicion, Topic topic) {
  RankSet members;
  for (const int member : suspicion->knot.members) members.add(member);
  PackBuffer question;
  if (topic == Topic::testimony) question.put(false);
  if (topic == Topic::flush)
    for (const RankSet::Range range : members.ranges()) question.put(range);

  suspicion->awaited = suspicion->knot.members.size();
  for (const int member : suspicion->knot.members) {
    post_.ask(member, topic, question, [=, this](PackBuffer& answer) {
      const auto is_unchanged = [&](const Testimony& again) {
        return !again.clauses.empty() && again.digest == suspicion->digests.at(member);
      };
      if (!(topic == Topic::flush ? answer.take<bool>() : is_unchanged(Testimony::take(answer)))) {
        if (suspicion_ == suspicion) suspicion_ = nullptr;
      } else if (--suspicion->awaited > 0) {
        return;
      } else if (topic == Topic::flush) {
        ask_members(suspicion, Topic::testimony);
      } else {
        proven_ = suspicion->knot;
      }
    });
  }
}

// What a rank in MPI_Finalize waits for is no hope to one that waits for it.
void Inquiry::testify(Observation own, PackBuffer& question, Post::Asker asker) {
  const bool asker_is_leaving = question.take<bool>();
  own.testimony.quiet = own.testimony.is_leaving && !asker_is_leaving ? own.stall : quiet(own);
  PackBuffer answer;
  own.testimony.put(answer);
  post_.answer(asker, answer);
}

void Inquiry::serve_flush(PackBuffer& question, Post::Asker asker) {
  RankSet members;
  while (!question.empty()) members.add(question.take<RankSet::Range>());
  post_.flush([&](int rank) { return members.contains(rank); },
              [this, asker](bool is_flushed) { post_.answer(asker, PackBuffer().put(is_flushed)); });
}

}  // namespace weft::watch
