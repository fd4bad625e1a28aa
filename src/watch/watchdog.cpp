#include "watch/watchdog.hpp"

#include "watch/report/messages.hpp"
#include "watch/report/rank_state.hpp"

namespace weft::watch {

using Purpose = GatherRequest::Purpose;

// Shorter waits are common, so they cause no query.
constexpr os::Nanoseconds first_query_after = 700 * os::millisecond;
constexpr os::Nanoseconds between_digest_rounds = 1 * os::second;

Watchdog::Watchdog(Endpoint& endpoint, Bootstrap& bootstrap)
    : endpoint_(endpoint),
      bootstrap_(bootstrap),
      node_monitor_(bootstrap),
      queries_(endpoint, [this](QueryKind kind, PackBuffer& query,
                                QueryService::Requester requester) { serve(kind, query, requester); }),
      threads_(endpoint),
      inspector_(endpoint, threads_, [this](int rank) { return has_left(rank); }),
      detector_(endpoint, queries_),
      gather_(endpoint, queries_),
      next_tick_(endpoint.scheduler.now() + tick_time),
      stall_limit_(static_cast<os::Nanoseconds>(std::min(endpoint.settings.stall_time, 1e8) * os::second)) {
  if (StatusPage* page = node_monitor_.own()) endpoint.progress.keep_trail_in(page->trail);
  endpoint.progress.add_observer(*this);
}

void Watchdog::on_stall(const Call&, const Waitable&, os::Nanoseconds) {
  threads_.note_sleep();
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (now >= next_tick_ && now - endpoint_.progress.waits().front().since >= tick_time) tick(now);
  if (const auto set = detector_.take_proof(report_delay())) report_deadlock(*set);
  if (pending_report_) std::exchange(pending_report_, nullptr)();
}

void Watchdog::on_fruitless_tests() {
  if (const os::Nanoseconds now = endpoint_.scheduler.now(); now >= next_tick_) tick(now);
  if (pending_report_) std::exchange(pending_report_, nullptr)();
}

void Watchdog::tick(os::Nanoseconds now) {
  next_tick_ = now + tick_time;
  if (const auto death = node_monitor_.scan(now)) end_job(1, *death);
  gather_.tick();
  const Observation seen = inspector_.observe();
  update_status_page(seen);
  if (seen.stall < first_query_after || !queries_.may_query() || seen.wait_for.digest == reported_deadlock_)
    return;

  // Where faults are tolerated, any rank that runs may yet revoke a communicator, so all must be blocked.
  const bool needs_all = endpoint_.identity.tolerates_faults;
  if (!needs_all) detector_.tick(seen);
  int lowest_living = 0;
  while (queries_.is_dead(lowest_living)) ++lowest_living;
  // A death may have cut a round short.
  if (const std::size_t dead = endpoint_.failures.dead().size(); std::exchange(known_dead_, dead) != dead)
    next_digest_round_ = now;
  if (self() == lowest_living && (needs_all || endpoint_.identity.size > largest_job_without_priorities) &&
      seen.is_blocked && now >= next_digest_round_ &&
      (needs_all ? seen.stall : detector_.idle_time(seen)) >= suspicious_idle_time)
    gather_digests(Purpose::digest_only, std::nullopt);
  if (stall_limit_ > 0 && seen.stall >= stall_limit_ + report_delay() &&
      seen.wait_for.digest != reported_stall_ && may_report(Purpose::stall))
    report_stall(seen);
}

void Watchdog::update_status_page(const Observation& seen) {
  StatusPage* page = node_monitor_.own();
  if (!page || seen.state == Observation::State::running) return;
  ReportTable table = describe_rank_state(endpoint_, seen, threads_, loaded_modules());
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (page->describe(table.pack().bytes(), endpoint_.scheduler.now())) return;
    for (Row& row : table.rows) row.stack.clear();
  }
}

// Only shared memory shows that no message of the rank's is still on its way.
bool Watchdog::has_left(int rank) const {
  const Placement& placement = endpoint_.identity.placement;
  return inspector_.has_sessions() && endpoint_.node_memory &&
         endpoint_.settings.transports.front() == "shm" &&
         placement.node_of(rank) == placement.node_of(self()) &&
         node_monitor_.has_left(placement.local_index(rank));
}

void Watchdog::serve(QueryKind kind, PackBuffer& query, QueryService::Requester requester) {
  switch (kind) {
    case QueryKind::echo: return queries_.reply(requester, {});
    case QueryKind::flush: return detector_.serve_flush(query, requester);
    case QueryKind::rank_state: return serve_rank_state(query.take<GatherRequest>(), requester);
    case QueryKind::relay: return gather_.serve_relay(query, requester);
    case QueryKind::wait_for: return detector_.serve_wait_for(inspector_.observe(), query, requester);
  }
}

ReportTable Watchdog::own_rows(const GatherRequest& request, const Observation& seen) const {
  const Modules modules = loaded_modules();
  ReportTable own =
      request.purpose == Purpose::dispute
          ? past_calls(endpoint_, request.context, static_cast<int>(request.sequence), threads_, modules)
          : describe_rank_state(endpoint_, seen, threads_, modules);
  for (Row& row : own.rows)
    if (row.stack.find("\n%") != std::string::npos) read_python_frames(row.stack, weft_tool());
  own.add(open_requests_);
  if (!seen.exited.empty())
    own.add({.kind = Row::Kind::finished, .text = "exited after its last session", .ranks = seen.exited});
  return own;
}

void Watchdog::serve_rank_state(const GatherRequest& request, QueryService::Requester requester) {
  const Observation seen = inspector_.observe();
  const os::Nanoseconds now = endpoint_.scheduler.now();
  Election& election = election_for(request.purpose);
  ReportTable own;
  if (request.purpose > Purpose::flush &&
      (request.candidate >= election.highest || now >= election.highest_until)) {
    election.highest = static_cast<int>(request.candidate);
    election.highest_until = now + time_to_report;
    own = own_rows(request, seen);
  }
  own.blocked_ranks = seen.is_blocked;
  own.digest = scramble(seen.wait_for.digest + priority(self()));
  own.stall.add(seen.stall);

  if (request.purpose == Purpose::flush && seen.is_blocked)
    return queries_.flush([](int) { return true; },
                          [=, this](bool is_flushed) {
                            gather_.reply_with_state(requester, is_flushed ? own : ReportTable(), is_flushed);
                          });
  if (request.purpose <= Purpose::flush) return gather_.reply_with_state(requester, own, seen.is_blocked);

  own.reporter = std::max(election.highest, election.is_candidate ? self() : -1);
  if (!election.is_candidate) election.defers_until = now + time_to_report;
  if (request.purpose == Purpose::stall) reported_stall_ = seen.wait_for.digest;
  if (request.purpose == Purpose::deadlock && endpoint_.settings.deadlock == "warn")
    reported_stall_ = reported_deadlock_ = seen.wait_for.digest;
  gather_.reply_with_state(requester, own, seen.state != Observation::State::running);
}

// Runs three rounds: digests, a flush of all links, and digests again. The sum of the digests is the same in
// all three only if no message has moved anywhere.
void Watchdog::gather_digests(Purpose purpose, std::optional<std::uint64_t> digest_before) {
  next_digest_round_ = INT64_MAX;
  gather_.start({purpose}, [=, this](const ReportTable& table) {
    next_digest_round_ = endpoint_.scheduler.now() + between_digest_rounds;
    if (table.blocked_ranks != endpoint_.identity.size ||
        table.digest != digest_before.value_or(table.digest))
      return;
    if (!digest_before)
      gather_digests(Purpose::flush, table.digest);
    else if (purpose == Purpose::flush)
      gather_digests(Purpose::digest_only, table.digest);
    else
      report_deadlock({});
  });
}

bool Watchdog::may_report(Purpose purpose) {
  return !election_for(purpose).is_candidate &&
         endpoint_.scheduler.now() >= election_for(purpose).defers_until;
}

// Staggers the ranks by priority, so that in a job of any size about sixteen become candidates first. The
// highest priority goes first, since that member of a deadlock is the one that proves it.
os::Nanoseconds Watchdog::report_delay() const {
  const auto levels =
      static_cast<int>(std::bit_width(static_cast<unsigned>(endpoint_.identity.size - 1)) - 1) / 4;
  return std::max(levels - std::countl_one(priority(self())) / 4, 0) * (tick_time + tick_time / 2);
}

void Watchdog::gather_and_report(GatherRequest request, const StateGather::OnDone& report,
                                 const std::set<int>& expected) {
  election_for(request.purpose).is_candidate = true;
  request.candidate = self();
  const auto on_done = [=, this](ReportTable& table) {
    election_for(request.purpose) = {.defers_until = endpoint_.scheduler.now() + time_to_report};
    if (table.reporter <= self()) pending_report_ = [report, table]() mutable { report(table); };
  };
  gather_.start(request, on_done, expected);
}

void Watchdog::report_deadlock(const DeadlockedSet& set) {
  if (!may_report(Purpose::deadlock)) return;
  const auto report = [this, set](const ReportTable& table) {
    const std::string text = deadlock_report(table, set, endpoint_.identity.size);
    if (endpoint_.settings.deadlock == "warn") return say(text);
    end_job(1, text);
  };
  gather_and_report({Purpose::deadlock}, report, set.members);
}

// Reports only if no rank has communicated. The limit doubles each time, so a long wait costs few gathers.
void Watchdog::report_stall(const Observation& seen) {
  const os::Nanoseconds limit = std::exchange(stall_limit_, std::max(2 * stall_limit_, seen.stall));
  gather_and_report({Purpose::stall}, [this, limit](const ReportTable& table) {
    if (table.stall.least >= limit / 2)
      say(stall_report(table));
    else
      reported_stall_ = 0;
  });
}

void Watchdog::stop_querying(bool waits_for_replies) {
  queries_.stop_querying();
  if (waits_for_replies)
    endpoint_.progress.wait_until(Awaited({Need::Kind::service}), [&] {
      return !queries_.has_pending_queries() || queries_.has_lost_a_rank();
    });
}

void Watchdog::note_finalized() {
  if (StatusPage* page = node_monitor_.own()) page->has_finalized = true;
}

}  // namespace weft::watch
