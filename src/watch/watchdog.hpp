// The watchdog of one process. It detects deadlocks and stalls, and prints the report when the job has to
// end. It runs only during long waits, and to answer the queries of other ranks.
//
// DeadlockDetector proves a deadlock among a limited number of ranks. A larger one is proven once it has
// blocked the whole job: rank 0 gathers a digest of every rank's state, has all links flushed, and gathers
// the digests again. The rank that has a proof gathers every rank's state for the report.
#pragma once

#include "comm/communicator.hpp"
#include "watch/deadlock/detector.hpp"
#include "watch/failure/node_monitor.hpp"
#include "watch/report/state_gather.hpp"

namespace weft::watch {

class Watchdog final : StallObserver, NonMovable {
 public:
  // Must be constructed before the network is opened, so that no query is missed.
  Watchdog(Endpoint& endpoint, Bootstrap& bootstrap);

  // Ends the job for an error in the current call. Adds the source line, or for a collective mismatch what
  // each rank called.
  [[noreturn]] void fail_job(const std::string& message);
  // Ends the job and prints only `message`.
  [[noreturn]] void end_job(int exit_status, std::string_view message);
  // Reports an exit without MPI_Finalize and ends the job. Returns if the launcher reports such exits itself.
  void on_early_exit(int exit_status);

  // With sessions, a rank may exit without waiting for the others.
  void allow_early_exits() {
    queries_.avoid_new_links();
    inspector_.note_sessions();
  }
  // MPI_Finalize calls this for each request that the program has started at `site` and not completed.
  void note_open_request(RequestPtr& work, const void* site);
  // Collective over `job`, which has the same ranks as `world`.
  void finalize_barrier(BootstrapCollective& job, const Communicator& world);
  void note_finalizing() { inspector_.note_finalizing(); }
  // Sends no more queries. Waiting for the pending replies ensures that no connection is left half open.
  void stop_querying(bool waits_for_replies);
  // For sessions that go on, or begin, after MPI_Finalize. The rank still counts as finalizing, since it must
  // not take a rank that has yet to leave MPI_Finalize for one that will never send.
  void resume_querying() { queries_.resume_querying(); }
  void note_finalized();
  // Undoes note_finalized(), for a session that begins later.
  void note_resumed() { node_monitor_.resume(); }

 private:
  // A little less than the longest sleep of a wait, so that no tick is skipped.
  static constexpr os::Nanoseconds tick_time = 200 * os::millisecond;
  // How long a rank leaves the reporting to another rank that has queried it.
  static constexpr os::Nanoseconds time_to_report = 6 * os::second;

  // Elects the one rank that prints a report. A rank becomes a candidate by gathering the job's state, and
  // learns from the replies who else is one; the highest rank wins. A rank that is queried before it has
  // become a candidate does not become one until `defers_until`. The replies also name the highest candidate
  // that has queried the rank, so that the lower ones stop gathering early.
  struct Election {
    bool is_candidate = false;
    int highest = -1;
    os::Nanoseconds defers_until = 0, highest_until = 0;
  };

  void on_stall(const Call& call, const Waitable& what, os::Nanoseconds idle) override;
  void on_fruitless_tests() override;
  void tick(os::Nanoseconds now);
  void update_status_page(const Observation& seen);
  bool has_left(int rank) const;
  ReportTable own_rows(const GatherRequest& request, const Observation& seen) const;
  void serve(QueryKind kind, PackBuffer& query, QueryService::Requester requester);
  void serve_rank_state(const GatherRequest& request, QueryService::Requester requester);

  void gather_digests(GatherRequest::Purpose purpose, std::optional<std::uint64_t> digest_before);
  void report_deadlock(const DeadlockedSet& set);
  void report_stall(const Observation& seen);
  std::optional<std::string> explain_mismatch(const Dispute& dispute);
  void await_first_cause();
  void gather_and_report(GatherRequest request, const StateGather::OnDone& report,
                         const std::set<int>& expected = {});
  Election& election_for(GatherRequest::Purpose purpose) {
    return purpose == GatherRequest::Purpose::stall ? stall_election_ : failure_election_;
  }
  bool may_report(GatherRequest::Purpose purpose);
  os::Nanoseconds report_delay() const;
  int self() const { return endpoint_.identity.self.rank; }

  Endpoint& endpoint_;
  Bootstrap& bootstrap_;
  NodeMonitor node_monitor_;
  QueryService queries_;
  ThreadInspector threads_;
  WaitInspector inspector_;
  DeadlockDetector detector_;
  StateGather gather_;
  ReportTable open_requests_;
  Modules modules_at_finalize_;

  os::Nanoseconds next_digest_round_ = 0;
  std::size_t known_dead_ = 0;
  os::Nanoseconds next_tick_;
  os::Nanoseconds stall_limit_;
  Election stall_election_, failure_election_;
  std::uint64_t reported_stall_ = 0;      // the state digest for which a stall has been reported
  std::uint64_t reported_deadlock_ = 0;   // the same for a deadlock
  std::function<void()> pending_report_;  // runs between polls, since it may end the job
};

}  // namespace weft::watch
