// The barrier of MPI_Finalize. It also compares the ranks' collective calls on MPI_COMM_WORLD, to find a
// mismatch that no later call has exposed, such as a last broadcast with two roots. After it, rank 0 warns
// of the requests that were never completed and the messages that were never received.
#include "coll/collective_team.hpp"
#include "comm/bootstrap_collective.hpp"
#include "watch/report/messages.hpp"
#include "watch/report/rank_state.hpp"
#include "watch/watchdog.hpp"

namespace weft::watch {
namespace {

// Each rank compares its call history with those of its children in the tree. A mismatch that has already
// been reported makes the histories differ too, and is not reported again.
void compare_calls(BootstrapCollective& job, const Communicator& world, CollectiveMode mode,
                   Watchdog& watch) {
  const CollectiveTeam* team = world.collectives_if_used(mode);
  const coll::CallLog calls = team ? team->calls() : coll::CallLog();
  bool is_reported = calls.has_diverged || world.is_revoked, differs = false;
  for (int step = 1; step < job.subtree_size(job.rank()); step *= 2) {
    PackBuffer child = job.receive(job.rank() + step);
    const bool has_same_count = child.take<std::uint64_t>() == calls.count();
    differs |= child.take<std::uint64_t>() != calls.history() && has_same_count;
    differs |= child.take<bool>();
    is_reported |= child.take<bool>();
  }
  if (job.rank() != 0) {
    job.send(BootstrapCollective::parent_of(job.rank()),
             PackBuffer().put(calls.count()).put(calls.history()).put(differs).put(is_reported));
  } else if (differs && !is_reported && team) {
    const std::string words =
        "ranks gave different roots or operations to a collective call on MPI_COMM_WORLD, or made different "
        "calls";
    if (world.endpoint.settings.coll_mismatch == "error") {
      world.endpoint.dispute = {team->context, static_cast<int>((calls.count() - 1) & INT32_MAX), words};
      watch.fail_job(words + ". WEFT_COLL_MISMATCH=warn would let the program go on");
    }
    say("warning: " + words);
  }
}

void report_unfinished(BootstrapCollective& job, ReportTable table) {
  for (int step = 1; step < job.subtree_size(job.rank()); step *= 2)
    if (PackBuffer child = job.receive(job.rank() + step); !child.empty())
      table.add(ReportTable::take(child));
  if (job.rank() != 0)
    job.send(BootstrapCollective::parent_of(job.rank()), table.rows.empty() ? PackBuffer() : table.pack());
  else if (!table.rows.empty())
    say("warning: MPI_Finalize was called with communication unfinished" + format_table(table, {}, false));
}

bool is_unmapped(const Buffer& buffer) {
  const auto bytes = buffer.host_bytes();
  if (!bytes || bytes->empty()) return false;
  const auto start = reinterpret_cast<std::uintptr_t>(bytes->data());
  return !os::is_mapped(start, start + bytes->size());
}

}  // namespace

// The program may have freed the request's buffer. So an unmatched receive is replaced by one of no bytes,
// which still lets its sender go on.
void Watchdog::note_open_request(RequestPtr& work, const void* site) {
  if (inspector_.has_sessions()) return;  // the request may be a session's
  if (modules_at_finalize_.empty()) modules_at_finalize_ = loaded_modules();
  const Modules& modules = modules_at_finalize_;
  const std::string start = is_in_binding(modules, site) ? "" : site_of(modules, site);
  add_open_request(open_requests_, endpoint_, work.get(), start);
  if (!work || work->is_done()) return;
  if (const auto* send = dynamic_cast<SendRequest*>(work.get()); send && is_unmapped(send->buffer))
    end_job(1, fmt::format("rank {}: MPI_Finalize: a send was never completed, and its buffer has been freed",
                           self()) +
                   format_stack(start));
  if (auto* receive = dynamic_cast<ReceiveRequest*>(work.get()); receive && !receive->peer) {
    receive->cancel();
    const Address from{*receive->team, receive->pattern.source, receive->pattern.tag};
    if (receive->is_done()) work = endpoint_.messenger.start_receive(from, Buffer::of_bytes(nullptr, 0));
  }
}

void Watchdog::finalize_barrier(BootstrapCollective& job, const Communicator& world) {
  note_finalizing();
  for (const CollectiveMode mode : collective_modes) compare_calls(job, world, mode, *this);
  job.broadcast(0, {});
  // The simulator reports unreceived messages itself, and also sees those that are still in flight.
  if (!inspector_.has_sessions() && !endpoint_.scheduler.is_simulated()) {
    endpoint_.progress.poll();
    add_unreceived_messages(open_requests_, endpoint_);
  }
  report_unfinished(job, std::exchange(open_requests_, {}));
}

}  // namespace weft::watch
