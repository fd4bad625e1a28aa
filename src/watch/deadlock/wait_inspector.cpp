#include "watch/deadlock/wait_inspector.hpp"

#include "comm/communicator.hpp"

namespace weft::watch {
namespace {

constexpr std::size_t most_edges = 4 * most_explored_ranks;

// True if only a process of this job can meet the need, and only by doing something new.
bool is_within_job(JobId job, const Need& need) {
  if (need.kind == Need::Kind::service || !need.team) return false;
  return need.rank == any_source ? need.team->group->is_within(job)
                                 : need.team->group->at(need.rank).job == job;
}

// Joins `needs` and `edges` into one clause. Returns nothing if the clause would be too large, or if
// something outside the job could meet a need.
std::optional<Clause> any_of(JobId job, std::span<const Need> needs, std::set<WaitForEdge> edges = {}) {
  for (const Need& need : needs) {
    if (!is_within_job(job, need)) return std::nullopt;
    if (need.kind == Need::Kind::partition) {
      edges.insert({need.team->endpoint.identity.self.rank, true});
      continue;
    }
    const bool is_wild = need.rank == any_source;
    const int first = is_wild ? 0 : need.rank, end = is_wild ? need.team->size() : need.rank + 1;
    if (end - first > most_explored_ranks) return std::nullopt;
    for (int rank = first; rank < end; ++rank)
      edges.insert({need.team->group->at(rank).rank, is_user_communicator(need.team)});
    if (edges.size() > most_edges) return std::nullopt;
  }
  return Clause(edges.begin(), edges.end());
}

std::vector<Clause> clauses_of(JobId job, const WaitRecord& record) {
  const std::size_t each = record.any_suffices ? record.needs.size() : 1;
  std::set<Clause> clauses;
  std::size_t edges = 0;
  for (std::size_t first = 0; first < record.needs.size() && edges < most_edges; first += each)
    if (const auto clause = any_of(job, std::span(record.needs).subspan(first, each)))
      if (clauses.insert(*clause).second) edges += clause->size();
  return {clauses.begin(), clauses.end()};
}

// A process goes on if either of two waiting threads does: (a and b) or c is (a or c) and (b or c).
std::vector<Clause> either(const std::vector<Clause>& one, const std::vector<Clause>& other) {
  std::vector<Clause> clauses;
  std::size_t edges = 0;
  for (const Clause& a : one)
    for (const Clause& b : other)
      if ((edges += a.size() + b.size()) <= most_edges)
        std::ranges::set_union(a, b, std::back_inserter(clauses.emplace_back()));
  return clauses;
}

std::uint64_t digest_of(const WaitRecord& record) {
  std::uint64_t sum = 0;
  for (const Need& need : record.needs)
    sum += scramble(scramble(need.rank * 8 + static_cast<int>(need.kind) + 1024) + need.tag +
                    (need.team ? static_cast<std::uint64_t>(need.team->context) : 0));
  return sum;
}

// The operations that are under way in this process, apart from the call that it waits in.
struct BackgroundActivity {
  explicit BackgroundActivity(Endpoint& endpoint) {
    WaitRecord all;
    for (const Transfer* transfer : endpoint.messenger.open_transfers()) {
      transfer->describe(all);
      if (transfer->has_listener()) transfer->describe(triggers);
    }
    endpoint.progress.describe_tasks(all);
    endpoint.progress.describe_tasks(triggers);
    is_moving = endpoint.progress.has_tasks() || endpoint.messenger.awaits_answer() ||
                std::ranges::count(all.needs, Need::Kind::service, &Need::kind) > 0;
    digest = scramble(endpoint.progress.events()) + digest_of(all);

    const Size allowance = endpoint.peers.allowance();
    for (const auto& [key, peer] : endpoint.peers.known()) {
      // Every eager message changes `credit` or `owed`, so the send path needs no message counter.
      digest += scramble(scramble(allowance - peer->credit) + peer->owed) * (scramble(key) | 1);
      const bool is_foreign = peer->id().job != endpoint.identity.self.job;
      is_moving = is_moving || peer->receiving || (is_foreign && !peer->is_clear());
      if (!peer->is_clear()) congested.insert({peer->id().rank, false});
    }
  }

  WaitRecord triggers;              // what starts a further step, as in a collective
  std::set<WaitForEdge> congested;  // peers with messages in their backlog
  bool is_moving = false;
  std::uint64_t digest = 0;
};

}  // namespace

bool is_polling_call(std::string_view call) {
  for (const std::string_view start :
       {"MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"})
    if (call.starts_with(start)) return true;
  return false;
}

WaitRecord record_of(const Waitable& what) {
  WaitRecord record;
  what.describe(record);
  return record;
}

bool is_user_communicator(const Team* team) { return dynamic_cast<const Communicator*>(team) != nullptr; }

bool WaitInspector::is_polling() const {
  const CallTrail& trail = endpoint_.progress.trail();
  for (std::size_t age = 0; age < trail.calls.size(); ++age)
    if (const char* name = trail.recent(age).name; !name || !is_polling_call(name)) return false;
  return true;
}

void WaitInspector::add_edges(Observation& seen, const std::vector<WaitRecord>& records,
                              const WaitRecord& triggers, std::set<WaitForEdge> congested) const {
  const JobId job = endpoint_.identity.self.job;
  const auto is_ours = [&](const WaitRecord& record) {
    return std::ranges::all_of(record.needs, [&](const Need& need) { return is_within_job(job, need); });
  };
  seen.is_blocked = std::ranges::all_of(records, is_ours) && is_ours(triggers);
  WaitForRecord& wait_for = seen.wait_for;
  wait_for.clauses = clauses_of(job, records.front());
  for (std::size_t i = 1; i < records.size(); ++i)
    wait_for.clauses = either(wait_for.clauses, clauses_of(job, records[i]));
  const auto background =
      congested.size() > most_edges ? std::nullopt : any_of(job, triggers.needs, std::move(congested));
  wait_for.has_open_background = !background;
  wait_for.background = background.value_or(Clause());

  // A rank that has left does nothing more, like this one for as long as it waits.
  const auto bypass_exited = [&](Clause& clause) {
    for (WaitForEdge& edge : clause)
      if (has_left_(edge.rank))
        seen.exited.add(std::exchange(edge, {endpoint_.identity.self.rank, true}).rank);
  };
  std::ranges::for_each(wait_for.clauses, bypass_exited);
  bypass_exited(wait_for.background);
}

Observation WaitInspector::observe() {
  const List<Wait>& waits = endpoint_.progress.waits();
  const os::Nanoseconds now = endpoint_.scheduler.now();
  Observation seen;
  seen.wait_for.is_finalizing = is_finalizing_;
  if (waits.empty() && !is_polling()) {
    stalled_since_ = observed_at_ = now;
    return seen;
  }
  seen.state = waits.empty() ? Observation::State::polling : Observation::State::waiting;

  BackgroundActivity activity(endpoint_);
  std::uint64_t digest = activity.digest;
  std::vector<WaitRecord> records;
  bool needs_others = !waits.empty() && !activity.is_moving;
  for (const Wait& wait : waits) {
    digest += scramble(digest_of(records.emplace_back(record_of(wait.what))));
    needs_others = needs_others && !records.back().needs.empty() && !wait.done();
  }
  // The standard lets no thread use MPI once another has called MPI_Finalize, unless in a session. A record
  // with `is_finalizing` cannot describe a second thread that does.
  std::optional<std::uint64_t> threads;
  if (needs_others && !(is_finalizing_ && records.size() > 1))
    threads = is_finalizing_ && !has_sessions_ ? 0 : threads_.digest_if_idle();
  if (threads) add_edges(seen, records, activity.triggers, std::move(activity.congested));
  // An exit restarts the idle time, so polls that find nothing lie between it and a proof.
  seen.wait_for.digest = scramble(digest + threads.value_or(0) + seen.exited.count());

  if (std::exchange(digest_, seen.wait_for.digest) != seen.wait_for.digest)
    stalled_since_ =
        !waits.empty() && waits.back().since > observed_at_ && seen.exited.empty() ? waits.back().since : now;
  observed_at_ = now;
  seen.stall = now - stalled_since_;
  return seen;
}

}  // namespace weft::watch
