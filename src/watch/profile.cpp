#include "watch/profile.hpp"

#include <algorithm>

#include "watch/witness.hpp"

namespace weft::watch {

Profile::Profile(Endpoint& endpoint) : endpoint_(endpoint), start_(endpoint.scheduler.now()) {
  endpoint.progress.observe_calls(*this);
}

Profile::OpenCall* Profile::current() {
  const auto found = std::find_if(open_.rbegin(), open_.rend(), [](const OpenCall& call) {
    return call.thread == std::this_thread::get_id();
  });
  return found == open_.rend() ? nullptr : &*found;
}

const void* Profile::users_site(const void* site) {
  const auto [known, is_new] = is_binding_.try_emplace(site);
  if (is_new) known->second = is_in_binding(modules_, site);
  return known->second ? skip_bindings(modules_, site) : site;
}

void Profile::on_enter(const Call& call) {
  open_.push_back(
      {std::this_thread::get_id(), {call.name, users_site(call.site)}, endpoint_.scheduler.now()});
}

void Profile::on_size(Size bytes) {
  if (OpenCall* call = current()) call->bytes = std::max(call->bytes, bytes);
}

void Profile::on_wait(const Waitable& what) {
  OpenCall* call = current();
  // A rank that has finished waits for all, and its neighbour in the barrier is not to blame.
  if (!call || std::string_view(call->call.name) == "MPI_Finalize") return;
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (call->awaited_since != 0) charge_awaited(*call, now);
  call->awaited_since = now;
  const bool has_size = call->bytes >= 0;
  for (const Need& need : record_of(what).needs) {
    if (!has_size && is_users(need.team)) call->bytes = std::max(call->bytes, need.bytes);
    if (!need.team || need.kind == Need::Kind::service) continue;
    if (need.rank == any_source)
      call->awaited.push_back(any_source);
    else if (const ProcessId process = need.team->group->at(need.rank);
             process.job == endpoint_.identity.self.job)
      call->awaited.push_back(process.rank);
  }
}

void Profile::charge_awaited(OpenCall& call, os::Nanoseconds now) {
  for (const int rank : call.awaited)
    account_.awaited[rank] += (now - call.awaited_since) / std::ssize(call.awaited);
  call.awaited.clear();
}

void Profile::on_leave() {
  OpenCall* call = current();
  if (!call) return;  // MPI_Init, which began before this did
  const os::Nanoseconds now = endpoint_.scheduler.now();
  const Tally tally{1, now - call->since, now - call->since};
  charge_awaited(*call, now);
  places_[{call->call.name, call->call.site}].add(tally);
  if (call->bytes >= 0) account_.sizes[Account::size_class(call->bytes)].add(tally);
  open_.erase(open_.begin() + (call - open_.data()));
}

void Profile::report(BootstrapCollective& job) {
  // The wait for the last rank to finish belongs in the account.
  on_leave();
  Account total = account_;
  const Modules modules = loaded_modules();
  os::Nanoseconds inside = 0;
  for (const auto& [place, tally] : places_) {
    total.calls[{place.first, site_of(modules, place.second)}].add(tally);
    inside += tally.time;
  }
  total.add_rank(job.rank(), endpoint_.scheduler.now() - start_, inside);

  for (int step = 1; step < job.subtree_size(job.rank()); step *= 2) {
    PackBuffer child = job.receive(job.rank() + step);
    total.add(Account::take(child));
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
