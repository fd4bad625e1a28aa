#include "watch/profile/profiler.hpp"

#include <algorithm>

#include "watch/deadlock/wait_inspector.hpp"

namespace weft::watch {

Profiler::Profiler(Endpoint& endpoint) : endpoint_(endpoint), start_(endpoint.scheduler.now()) {
  endpoint.progress.observe_calls(*this);
}

Profiler::OpenCall* Profiler::current() {
  for (auto call = open_calls_.rbegin(); call != open_calls_.rend(); ++call)
    if (call->thread == std::this_thread::get_id()) return &*call;
  return nullptr;
}

const void* Profiler::users_site(const void* site) {
  const auto [known, is_new] = is_binding_.try_emplace(site);
  if (is_new) known->second = is_in_binding(modules_, site);
  return known->second ? skip_bindings(modules_, site) : site;
}

// on_enter() and on_leave() run outside the entry point's `try`, so without memory they skip the call.
void Profiler::on_enter(const Call& call) try {
  open_calls_.push_back(
      {std::this_thread::get_id(), {call.name, users_site(call.site)}, endpoint_.scheduler.now()});
} catch (const std::bad_alloc&) {
}

void Profiler::on_size(Size bytes) {
  if (OpenCall* call = current()) call->bytes = std::max(call->bytes, bytes);
}

void Profiler::on_wait(const Waitable& what) {
  OpenCall* call = current();
  // MPI_Finalize waits for all ranks, so its neighbours in the barrier's tree are not charged.
  if (!call || std::string_view(call->call.name) == "MPI_Finalize") return;
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (call->awaited_since != 0) charge_awaited(*call, now);
  call->awaited_since = now;
  const bool has_size = call->bytes >= 0;
  for (const Need& need : record_of(what).needs) {
    if (!has_size && is_user_communicator(need.team)) call->bytes = std::max(call->bytes, need.bytes);
    if (!need.team || need.kind == Need::Kind::service) continue;
    if (need.rank == any_source)
      call->awaited.push_back(any_source);
    else if (const ProcessId process = need.team->group->at(need.rank);
             process.job == endpoint_.identity.self.job)
      call->awaited.push_back(process.rank);
  }
}

void Profiler::charge_awaited(OpenCall& call, os::Nanoseconds now) {
  for (const int rank : call.awaited)
    summary_.awaited[rank] += (now - call.awaited_since) / std::ssize(call.awaited);
  call.awaited.clear();
}

void Profiler::on_leave() {
  OpenCall* call = current();
  if (!call) return;  // MPI_Init, which began before the profiler existed
  const os::Nanoseconds now = endpoint_.scheduler.now();
  const CallStats stats{1, now - call->since, now - call->since};
  try {
    charge_awaited(*call, now);
    stats_by_site_[{call->call.name, call->call.site}].add(stats);
    if (call->bytes >= 0) summary_.sizes[ProfileSummary::size_class(call->bytes)].add(stats);
  } catch (const std::bad_alloc&) {
  }
  open_calls_.erase(open_calls_.begin() + (call - open_calls_.data()));
}

void Profiler::report(BootstrapCollective& job) {
  // Ends the timing of MPI_Finalize here, so that the wait for the last rank is in the profile.
  on_leave();
  ProfileSummary total = summary_;
  const Modules modules = loaded_modules();
  os::Nanoseconds mpi_time = 0;
  for (const auto& [call_site, stats] : stats_by_site_) {
    total.calls[{call_site.first, site_of(modules, call_site.second)}].add(stats);
    mpi_time += stats.time;
  }
  const os::Nanoseconds run_time = endpoint_.scheduler.now() - start_;
  total.totals = {1, run_time, run_time, mpi_time, {mpi_time, job.rank()}, {mpi_time, job.rank()}};

  for (int step = 1; step < job.subtree_size(job.rank()); step *= 2) {
    PackBuffer child = job.receive(job.rank() + step);
    total.add(ProfileSummary::take(child));
  }
  if (job.rank() == 0) {
    say(total.words());
  } else {
    PackBuffer packed;
    total.put(packed);
    job.send(BootstrapCollective::parent_of(job.rank()), packed);
  }
}

}  // namespace weft::watch
