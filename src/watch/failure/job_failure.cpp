// How the Watchdog ends a job that has failed, so that the user sees one message with the first cause.
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "bootstrap/launchers.hpp"
#include "coll/collective_team.hpp"
#include "watch/report/messages.hpp"
#include "watch/watchdog.hpp"

namespace weft::watch {
namespace {

// How long a rank waits for another one that may know the first cause of a failure.
constexpr os::Nanoseconds time_for_first_cause = 1500 * os::millisecond;
// How long the other ranks get to reach the collective call on which a mismatch was found.
constexpr os::Nanoseconds time_to_arrive = 2 * os::second;

const Communicator* owner_of(Endpoint& endpoint, ContextId collective_context) {
  for (const Team& team : endpoint.communicators) {
    const auto& communicator = static_cast<const Communicator&>(team);
    if (communicator.collectives_with(collective_context)) return &communicator;
  }
  return nullptr;
}

Size ranks_at(const ReportTable& table, int sequence) {
  Size count = 0;
  for (const Row& row : table.rows)
    if (row.kind == Row::Kind::past_call && row.sequence == sequence) count += row.ranks.count();
  return count;
}

}  // namespace

// The rank that finds a mismatch cannot tell which rank is wrong, so it gathers what every rank called.
std::optional<std::string> Watchdog::explain_mismatch(const Dispute& dispute) {
  const Communicator* communicator = owner_of(endpoint_, dispute.context);
  if (!communicator || !queries_.may_query()) return std::nullopt;
  const std::string label = printable(communicator->label());
  const int size = communicator->size() + (communicator->is_inter() ? communicator->local_size() : 0);

  // Shared with the callback, which may run after this function has given up waiting.
  const auto gathered = std::make_shared<std::optional<ReportTable>>();
  const auto keep = [gathered](ReportTable& table) { *gathered = std::move(table); };
  const auto wait_until = [&](os::Nanoseconds time) {
    endpoint_.progress.wait_until(Awaited({Need::Kind::service}),
                                  [&] { return gathered->has_value() || endpoint_.scheduler.now() >= time; });
  };
  const GatherRequest request{GatherRequest::Purpose::dispute, dispute.context, dispute.sequence};
  const os::Nanoseconds start = endpoint_.scheduler.now();
  wait_until(start + report_delay());
  if (may_report(request.purpose)) gather_and_report(request, keep);
  wait_until(start + time_to_report);
  while (*gathered && ranks_at(**gathered, dispute.sequence) < size &&
         endpoint_.scheduler.now() < start + time_to_arrive) {
    gathered->reset();
    wait_until(endpoint_.scheduler.now() + tick_time);
    gather_and_report(request, keep);
    wait_until(start + time_to_report);
  }
  return *gathered ? mismatch_report(**gathered, label, size) : std::nullopt;
}

// Weft's launcher picks the first cause of a failure. Under any other, a rank that has only lost a link
// waits, so that a rank on the dead rank's node can report first.
void Watchdog::await_first_cause() {
  const Identity& identity = endpoint_.identity;
  const int nodes = identity.placement.node_count();
  const int lost_node = identity.placement.node_of(endpoint_.messenger.lost_peer()->id().rank);
  const int distance = (identity.node() - lost_node + nodes) % nodes;
  const os::Nanoseconds end =
      endpoint_.scheduler.now() + time_for_first_cause +
      static_cast<int>(std::bit_width(static_cast<unsigned>(distance))) * 2 * tick_time;
  while (endpoint_.scheduler.now() < end) {
    if (const auto death = node_monitor_.find_dead()) end_job(1, *death);
    endpoint_.scheduler.sleep({}, 10 * os::millisecond);
  }
}

void Watchdog::fail_job(const std::string& message) {
  const Call call = endpoint_.progress.trail().recent(0);
  if (const auto dispute = endpoint_.dispute; dispute && message.find(dispute->words) != std::string::npos)
    if (const auto report = explain_mismatch(*dispute)) end_job(1, *report);
  if (queries_.has_lost_a_rank() && !bootstrap_.is_supervised()) await_first_cause();

  // Only one rank of a node reads the debug information. The others wait, so that its report is shown.
  StatusPage* const first_page = node_monitor_.first();
  if (first_page && !node_monitor_.claim_reporter()) {
    std::fflush(nullptr);
    const os::Nanoseconds limit = endpoint_.scheduler.now() + seconds_for_debug_info * os::second;
    for (auto busy = endpoint_.scheduler.now(); endpoint_.scheduler.now() <= busy + time_for_first_cause;) {
      endpoint_.scheduler.sleep({}, tick_time);
      if (first_page->is_reading_stack) busy = std::min(endpoint_.scheduler.now(), limit);
    }
    end_job(1, message);
  }
  if (first_page) first_page->is_reading_stack = true;
  const std::string stack = format_stack(call_stack(loaded_modules(), call.site));
  if (first_page) first_page->is_reading_stack = false;
  end_job(1, message + stack);
}

void Watchdog::end_job(int exit_status, std::string_view message) {
  node_monitor_.claim_reporter();
  if (message.empty() && node_monitor_.has_crash_report()) bootstrap_.abort_explained(exit_status);
  bootstrap_.abort(exit_status, message);
  std::abort();  // GCC ignores [[noreturn]] on a virtual function
}

void Watchdog::on_early_exit(int exit_status) {
  const StatusPage* page = node_monitor_.own();
  // A forked child maps its parent's status page, but is no rank.
  if (bootstrap_.is_supervised() || !page || page->pid != ::getpid() || page->has_finalized) return;
  const std::string what = fmt::format("exited with status {} without calling MPI_Finalize", exit_status);
  bootstrap_.abort(failure_status(exit_status), node_monitor_.claim_reporter()
                                                    ? NodeMonitor::describe_death(*page, what, weft_tool())
                                                    : "");
}

}  // namespace weft::watch
