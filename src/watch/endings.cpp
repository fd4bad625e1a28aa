// The Watch at the end of a job that has failed: one cause, one message.
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "bootstrap/launchers.hpp"
#include "coll/team.hpp"
#include "comm/communicator.hpp"
#include "watch/reports.hpp"
#include "watch/watch.hpp"

namespace weft::watch {
namespace {

// For a rank that knows more of a failure than this one.
constexpr os::Nanoseconds time_for_first_cause = 1500 * os::millisecond;
// For the other ranks to get to a disputed call.
constexpr os::Nanoseconds time_to_arrive = 2 * os::second;

const Communicator* owner_of(Endpoint& endpoint, ContextId collective_context) {
  for (const Team& team : endpoint.communicators) {
    const auto& communicator = static_cast<const Communicator&>(team);
    if (communicator.collectives_with(collective_context)) return &communicator;
  }
  return nullptr;
}

Size ranks_at(const Picture& picture, int turn) {
  Size count = 0;
  for (const Row& row : picture.rows)
    if (row.kind == Row::Kind::past_call && row.turn == turn) count += row.ranks.count();
  return count;
}

}  // namespace

// The rank that has noticed a difference cannot tell who is wrong, so all are asked what they called.
std::optional<std::string> Watch::explain_dispute(const Dispute& dispute) {
  const Communicator* communicator = owner_of(endpoint_, dispute.context);
  if (!communicator || !post_.is_asking()) return std::nullopt;
  const std::string label = printable(communicator->label());
  const int size = communicator->size() + (communicator->is_inter() ? communicator->local_size() : 0);

  // Shared, in case a survey outlasts the wait for it.
  const auto census = std::make_shared<std::optional<Picture>>();
  const auto keep = [census](Picture& picture) { *census = std::move(picture); };
  const auto wait_until = [&](os::Nanoseconds time) {
    endpoint_.progress.wait_until(Awaited({Need::Kind::service}),
                                  [&] { return census->has_value() || endpoint_.scheduler.now() >= time; });
  };
  const Brief brief{Brief::Aim::dispute, dispute.context, dispute.sequence};
  const os::Nanoseconds start = endpoint_.scheduler.now();
  wait_until(start + stagger());
  if (may_speak(brief.aim)) survey_to_speak(brief, keep);
  wait_until(start + time_to_speak);
  while (*census && ranks_at(**census, dispute.sequence) < size &&
         endpoint_.scheduler.now() < start + time_to_arrive) {
    census->reset();
    wait_until(endpoint_.scheduler.now() + tick_time);
    survey_to_speak(brief, keep);
    wait_until(start + time_to_speak);
  }
  return *census ? dispute_report(**census, label, size) : std::nullopt;
}

// With no launcher of ours to pick the first cause, a rank that has only lost a link holds back.
void Watch::await_first_cause() {
  const Identity& identity = endpoint_.identity;
  const int nodes = identity.placement.node_count();
  const int lost_node = identity.placement.node_of(endpoint_.messenger.lost_peer()->id().rank);
  const int distance = (identity.placement.node_of(self()) - lost_node + nodes) % nodes;
  const os::Nanoseconds end =
      endpoint_.scheduler.now() + time_for_first_cause +
      static_cast<int>(std::bit_width(static_cast<unsigned>(distance))) * 2 * tick_time;
  while (endpoint_.scheduler.now() < end) {
    if (const auto death = neighbours_.find_dead()) end_job(1, *death);
    endpoint_.scheduler.sleep({}, 10 * os::millisecond);
  }
}

void Watch::fail_job(const std::string& message) {
  const Call call = endpoint_.progress.trail().recent(0);
  if (const auto dispute = endpoint_.dispute; dispute && message.find(dispute->words) != std::string::npos)
    if (const auto report = explain_dispute(*dispute)) end_job(1, *report);
  if (post_.has_lost_a_rank() && !bootstrap_.is_supervised()) await_first_cause();

  // One rank of a node is enough to read the debug information, and its words are the ones to be shown.
  if (!neighbours_.claim_floor()) {
    std::fflush(nullptr);
    endpoint_.scheduler.sleep({}, time_for_first_cause + tick_time);
    end_job(1, message);
  }
  const Modules modules = loaded_modules();
  SourceLines lines{{site_of(modules, skip_bindings(modules, call.site)), ""}};
  look_up(lines, weft_tool());
  const std::string& place = lines.begin()->second;
  end_job(1, place.empty() ? message : fmt::format("{}\n  at {}", message, place));
}

void Watch::end_job(int exit_status, std::string_view message) {
  neighbours_.claim_floor();
  if (message.empty() && neighbours_.have_heard_last_words()) bootstrap_.abort_explained(exit_status);
  bootstrap_.abort(exit_status, message);
  std::abort();  // GCC does not take a virtual function's word that it never returns
}

void Watch::on_early_exit(int exit_status) {
  const Page* page = neighbours_.own();
  // A forked child shares the page, but has no place in the job.
  if (bootstrap_.is_supervised() || !page || page->pid != ::getpid() || page->has_left) return;
  const std::string what = fmt::format("exited with status {} without calling MPI_Finalize", exit_status);
  bootstrap_.abort(failure_status(exit_status),
                   neighbours_.claim_floor() ? Neighbours::obituary(*page, what, weft_tool()) : "");
}

}  // namespace weft::watch
