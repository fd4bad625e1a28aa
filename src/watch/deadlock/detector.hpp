// Proves a deadlock among some of the ranks, whatever the others are doing.
//
// A waiting rank keeps querying the ranks that it waits for, and so learns how long they have all been idle.
// When that is long, it follows their wait-for edges further, but only to ranks of lower priority. So one
// member explores each deadlocked set, and most ranks query no further rank.
//
// The records were taken at different times, so a deadlocked set in the graph is only a candidate. It is
// proven when every member has flushed its links to the others and then still has the same digest: no message
// was in flight, and none has been sent since.
#pragma once

#include <memory>

#include "watch/deadlock/wait_inspector.hpp"
#include "watch/query_service.hpp"

namespace weft::watch {

// A pseudo-random order of the ranks, so that no communication pattern is a worst case.
constexpr std::uint64_t priority(int rank) { return scramble(static_cast<std::uint64_t>(rank) + 1); }

// In a job of up to this size every rank may query every other.
inline constexpr int largest_job_without_priorities = 16;

// The search for a deadlock starts after this much idle time.
inline constexpr os::Nanoseconds suspicious_idle_time = 1250 * os::millisecond;

class DeadlockDetector : NonMovable {
 public:
  DeadlockDetector(Endpoint& endpoint, QueryService& queries) : endpoint_(endpoint), queries_(queries) {}

  // Called several times a second during a wait.
  void tick(const Observation& own);
  // See WaitForRecord::idle_time.
  os::Nanoseconds idle_time(const Observation& own) const;
  // A proven deadlock that includes this rank. It is returned once, when the proof is `delay` old.
  std::optional<DeadlockedSet> take_proof(os::Nanoseconds delay) {
    if (!proven_ || endpoint_.scheduler.now() < proven_at_ + delay) return std::nullopt;
    return std::exchange(proven_, std::nullopt);
  }

  void serve_wait_for(Observation own, PackBuffer& query, QueryService::Requester requester);
  void serve_flush(PackBuffer& query, QueryService::Requester requester);

 private:
  struct Candidate {
    DeadlockedSet set;
    std::map<int, std::uint64_t> digests;
    os::Nanoseconds since;
    std::size_t awaited = 0;  // replies missing in the current round
  };

  bool is_unchanged_wait(int rank, const WaitForRecord& wait_for) const;
  bool may_explore(int rank) const;
  std::set<int> ranks_to_query() const;
  void query_record(int rank);
  void on_record(int rank, WaitForRecord wait_for);
  void look_for_candidate();
  void query_members(const std::shared_ptr<Candidate>& candidate, QueryKind kind);
  os::Nanoseconds reply_timeout() const;
  os::Nanoseconds idle_time_of(int rank) const;
  int self() const { return endpoint_.identity.self.rank; }

  Endpoint& endpoint_;
  QueryService& queries_;
  WaitForGraph graph_;  // includes this rank's record; each `idle_time` is as of `replied_at_`
  std::map<int, os::Nanoseconds> replied_at_;
  std::map<int, os::Nanoseconds> sent_at_;  // of the queries that have no reply yet
  os::Nanoseconds slowest_round_trip_ = 0;  // of any query during this wait
  std::shared_ptr<Candidate> candidate_;
  std::optional<DeadlockedSet> proven_;
  os::Nanoseconds proven_at_ = 0;
};

}  // namespace weft::watch
