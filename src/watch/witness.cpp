#include "watch/witness.hpp"

#include <algorithm>

#include "comm/communicator.hpp"
#include "os/files.hpp"

namespace weft::watch {
namespace {

constexpr std::size_t most_hopes = 4 * most_witnesses;

// True if only a process of this job can meet the need, and only by doing something new.
bool is_within(JobId job, const Need& need) {
  if (need.kind == Need::Kind::service || !need.team) return false;
  return need.rank == any_source ? need.team->group->is_within(job)
                                 : need.team->group->at(need.rank).job == job;
}

// Nothing if the needs cannot be put as one clause of bounded size.
std::optional<Clause> any_of(JobId job, std::span<const Need> needs, std::set<Hope> hopes = {}) {
  for (const Need& need : needs) {
    if (!is_within(job, need)) return std::nullopt;
    const bool is_wild = need.rank == any_source;
    const int first = is_wild ? 0 : need.rank, end = is_wild ? need.team->size() : need.rank + 1;
    if (end - first > most_witnesses) return std::nullopt;
    for (int rank = first; rank < end; ++rank)
      hopes.insert({need.team->group->at(rank).rank, is_users(need.team)});
    if (hopes.size() > most_hopes) return std::nullopt;
  }
  return Clause(hopes.begin(), hopes.end());
}

std::vector<Clause> clauses_of(JobId job, const WaitRecord& record) {
  const std::size_t each = record.any_suffices ? record.needs.size() : 1;
  std::set<Clause> clauses;
  std::size_t hopes = 0;
  for (std::size_t first = 0; first < record.needs.size() && hopes < most_hopes; first += each)
    if (const auto clause = any_of(job, std::span(record.needs).subspan(first, each)))
      if (clauses.insert(*clause).second) hopes += clause->size();
  return {clauses.begin(), clauses.end()};
}

std::uint64_t digest_of(const WaitRecord& record) {
  std::uint64_t sum = 0;
  for (const Need& need : record.needs)
    sum += scramble(scramble(need.rank * 8 + static_cast<int>(need.kind) + 1024) + need.tag +
                    (need.team ? static_cast<std::uint64_t>(need.team->context) : 0));
  return sum;
}

// What goes on in a process whatever call it is in.
struct Undercurrent {
  explicit Undercurrent(Endpoint& endpoint) {
    WaitRecord all;
    for (const Transfer* transfer : endpoint.messenger.open_transfers()) {
      transfer->describe(all);
      if (transfer->has_listener()) transfer->describe(triggers);
    }
    is_moving = endpoint.progress.has_tasks() ||
                std::any_of(all.needs.begin(), all.needs.end(),
                            [](const Need& need) { return need.kind == Need::Kind::service; });
    digest = scramble(endpoint.progress.events()) + digest_of(all);

    const Size allowance = endpoint.peers.allowance();
    for (const auto& [key, peer] : endpoint.peers.known()) {
      // Every eager message changes one of the two, so they stand in for a count that would cost time.
      digest += scramble(scramble(allowance - peer->credit) + peer->owed) * (scramble(key) | 1);
      const bool is_foreign = peer->id().job != endpoint.identity.self.job;
      is_moving = is_moving || peer->receiving || (is_foreign && !peer->is_clear());
      if (!peer->is_clear()) congested.insert({peer->id().rank, false});
    }
  }

  WaitRecord triggers;       // transfers on whose end a further step follows
  std::set<Hope> congested;  // peers for which something waits in the backlog
  bool is_moving = false;
  std::uint64_t digest = 0;
};

bool is_look(std::string_view call) {
  for (const std::string_view start :
       {"MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"})
    if (call.starts_with(start)) return true;
  return false;
}

}  // namespace

WaitRecord record_of(const Waitable& what) {
  WaitRecord record;
  what.describe(record);
  return record;
}

bool is_users(const Team* team) { return dynamic_cast<const Communicator*>(team) != nullptr; }

bool Witness::is_polling() const {
  const CallTrail& trail = endpoint_.progress.trail();
  for (std::size_t age = 0; age < trail.calls.size(); ++age)
    if (const char* name = trail.recent(age).name; !name || !is_look(name)) return false;
  return true;
}

// MPI_THREAD_MULTIPLE is often asked for and not used. A thread that waits starts no other.
bool Witness::is_only_thread() const {
  if (!endpoint_.progress.has_concurrent_callers()) return true;
  int threads = 0;
  for (const std::string& id : os::list_folder("/proc/self/task"))
    if (id == std::to_string(::gettid()) ||
        !os::read_file("/proc/self/task/" + id + "/comm").value_or("").starts_with("weft-"))
      if (++threads > 1) return false;
  return threads == 1;
}

Observation Witness::observe() {
  const List<Wait>& waits = endpoint_.progress.waits();
  const os::Nanoseconds now = endpoint_.scheduler.now();
  Observation seen;
  seen.testimony.is_leaving = is_leaving_;
  if (waits.empty() && !is_polling()) {
    stalled_since_ = observed_at_ = now;
    return seen;
  }
  seen.state = waits.empty() ? Observation::State::polling : Observation::State::waiting;

  Undercurrent under(endpoint_);
  const WaitRecord record = waits.empty() ? WaitRecord() : record_of(waits.back().what);
  Testimony& testimony = seen.testimony;
  testimony.digest = scramble(under.digest + scramble(digest_of(record)));
  if (std::exchange(digest_, testimony.digest) != testimony.digest)
    stalled_since_ = !waits.empty() && waits.back().since > observed_at_ ? waits.back().since : now;
  observed_at_ = now;
  seen.stall = now - stalled_since_;

  if (record.needs.empty() || under.is_moving || &waits.front() != &waits.back() || !is_only_thread() ||
      waits.back().done())
    return seen;
  const JobId job = endpoint_.identity.self.job;
  const auto is_ours = [&](const Need& need) { return is_within(job, need); };
  seen.is_shut_in = std::all_of(record.needs.begin(), record.needs.end(), is_ours) &&
                    std::all_of(under.triggers.needs.begin(), under.triggers.needs.end(), is_ours);
  testimony.clauses = clauses_of(job, record);
  const auto background = under.congested.size() > most_hopes
                              ? std::nullopt
                              : any_of(job, under.triggers.needs, std::move(under.congested));
  testimony.has_open_background = !background;
  testimony.background = background.value_or(Clause());
  return seen;
}

}  // namespace weft::watch
