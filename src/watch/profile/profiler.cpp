// The Profiler's recording of calls. Its start and its end are in collection.cpp.
#include "watch/profile/profiler.hpp"

#include "watch/deadlock/wait_inspector.hpp"

namespace weft::watch {
namespace {

constexpr std::array<int, 4> nobody{no_process, no_process, no_process, no_process};

std::uint32_t thread_hash() { return std::uint32_t(scramble(std::uintptr_t(os::this_thread_id()))); }

// no_process for a process of another job.
int job_rank(const Team& team, int rank) {
  const ProcessId process = team.group->at(rank);
  return process.job == team.endpoint.identity.self.job ? process.rank : no_process;
}

}  // namespace

Profiler::OpenCall* Profiler::current() {
  for (auto call = open_calls_.rbegin(); call != open_calls_.rend(); ++call)
    if (call->thread == thread_hash()) return &*call;
  return nullptr;
}

// This runs outside the entry point's `try`, so without memory it skips the call.
void Profiler::on_enter(const Call& call) try {
  if (record_.layout == 0 || record_.has_ended) return;
  const os::Nanoseconds time = now();
  const SiteId site = sites_.find(call);
  while (receives_.size() <= site) receives_.emplace_back(*this, static_cast<SiteId>(receives_.size()));
  const bool polls = is_polling_call(call.name), is_outermost = open_calls_.empty();
  Sample busy{polls ? Sample::waiting : Sample::in_mpi, site, site, nobody};
  if (polls) busy.awaited[0] = any_source;
  // A loop that does nothing but poll counts as one wait, and is one event of the trace.
  const bool repeats = polls && record_.state.previous == site && time - record_.since < os::microsecond;
  if (is_outermost) record_.state.site = site;
  sample(time, repeats ? busy : record_.state);
  TraceEvent* event = repeats && is_tracing() ? &record_.events()[record_.event_count - 1] : nullptr;
  if (!event || event->kind != TraceEvent::call || event->site != site || event->thread != thread_hash())
    event = is_tracing() ? trace({TraceEvent::call, site, thread_hash(), time, -1}) : nullptr;
  open_calls_.push_back({thread_hash(), time, busy, busy, event});
  if (is_outermost) record_.since = time;
  record_.state = busy;
} catch (const std::bad_alloc&) {
}

void Profiler::on_leave() {
  OpenCall* call = current();
  if (!call) return;
  const os::Nanoseconds time = now();
  sample(time, call->busy);
  const CallStats stats{1, time - call->since, time - call->since, 0};
  record_.sites[call->busy.site].add(stats);
  int size_class = 0;
  for (Size most = 64; call->size > most && size_class + 1 < std::ssize(record_.sizes); most *= 16)
    ++size_class;
  if (call->size >= 0) record_.sizes[size_class].add(stats);
  if (call->event) call->event->end = time;
  record_.state = {Sample::computing, no_site, call->busy.site};
  open_calls_.erase(open_calls_.begin() + (call - open_calls_.data()));
  if (open_calls_.empty()) record_.mpi_time += time - std::exchange(record_.since, time);
  if (!open_calls_.empty()) record_.state = open_calls_.back().idle;
}

// Only the first size counts, so that a file access does not also count the collectives inside it.
void Profiler::on_size(Size bytes, int blocks, const Team* team) {
  OpenCall* call = current();
  if (!call || call->size >= 0) return;
  const auto group = team ? scramble(job_rank(*team, 0) + 9) + job_rank(*team, team->size() - 1) : 1;
  std::uint64_t& noted = record_.groups[call->busy.site];
  noted = noted == 0 || noted == group ? group : 1;
  call->size = bytes / std::max(blocks, 1);
  record_.sites[call->busy.site].bytes += bytes;
  if (call->event) call->event->bytes = bytes;
}

void Profiler::on_transfer(Movement movement, const Team& team, int rank, int tag, Size bytes) {
  OpenCall* call = current();
  if (!call || rank == no_process) return;
  const int peer = job_rank(team, rank), is_fetched = movement == Movement::get;
  call->size = std::max(call->size, bytes);
  record_.sites[call->busy.site].bytes += bytes;
  if (const auto kind = static_cast<TraceEvent::Kind>(movement); is_tracing())
    trace({kind, call->busy.site, call->thread, now(), 0, bytes, std::uint64_t(team.context), peer, tag});
  // The last two entries are for the peers that do not fit.
  const bool fits = traffic_.size() + 2 < record_.peers.size() || traffic_.contains(2 * peer + is_fetched);
  Traffic*& traffic = traffic_[2 * (fits ? peer : no_process) + is_fetched];
  if (!traffic) traffic = &record_.peers[record_.peer_count++];
  *traffic = {fits ? peer : no_process, is_fetched, traffic->messages + 1, traffic->bytes + bytes};
}

void Profiler::on_receive(Request& request) {
  OpenCall* call = current();
  const auto* receive = dynamic_cast<const ReceiveRequest*>(&request);
  if (!call || !receive || receive->pattern.source == no_process) return;
  call->size = std::max(call->size, request.is_done() ? request.status.bytes : receive->buffer.size());
  request.is_done() ? on_received(request, call->busy.site) : request.notify(receives_[call->busy.site]);
}

void Profiler::on_received(const Request& request, SiteId site) {
  const Status& status = request.status;
  if (record_.has_ended || status.cancelled || status.source < 0) return;
  const Team& team = *static_cast<const ReceiveRequest&>(request).team;
  const int peer = job_rank(team, status.source);
  record_.sites[site].bytes += status.bytes;
  if (const auto context = std::uint64_t(team.context); is_tracing())
    trace({TraceEvent::receive, site, thread_hash(), now(), 0, status.bytes, context, peer, status.tag});
  // Only now is it known whom a wildcard or a polling loop has been waiting for.
  const SampleGrid& grid = record_.grid;
  for (Size i = std::exchange(last_receive_, grid.count << grid.shift) >> grid.shift; i < grid.count; ++i)
    std::ranges::replace(record_.samples[i].awaited, any_source, peer);
}

// A condition in shared memory lists no needs once it holds, so those from before the sleep are kept.
void Profiler::on_wait(const Waitable& what) {
  OpenCall* call = current();
  const std::vector<Need> needs = call ? record_of(what).needs : std::vector<Need>();
  if (needs.empty()) return;
  if (call->size < 0 && is_user_communicator(needs[0].team)) call->size = needs[0].bytes;
  Sample state{Sample::in_mpi, call->busy.site, call->busy.site, nobody};
  for (std::size_t i = 0, kept = 0; i < needs.size() && kept < nobody.size(); ++i) {
    const Need& need = needs[(scramble(record_.grid.next) % needs.size() + i) % needs.size()];
    if (!need.team || need.kind == Need::Kind::service) continue;
    state.activity = Sample::waiting;
    if (need.rank >= 0) state.awaited[kept++] = job_rank(*need.team, need.rank);
    if (need.rank == any_source && is_user_communicator(need.team)) state.awaited[kept++] = any_source;
  }
  record_.state = call->idle = state;
}

void Profiler::on_idle(const Waitable& what, os::Nanoseconds from, os::Nanoseconds to) {
  if (to - record_.origin <= record_.grid.next || !current()) return;
  sample(from - record_.origin, current()->busy);
  on_wait(what);
  sample(to - record_.origin, current()->idle);
}

}  // namespace weft::watch
