// Announcements, and the notices among them: that a communicator is revoked, that a collective is abandoned,
// and that processes are dead. A notice carries its group, so a rank can pass it on without the communicator.
#include "comm/recovery/recovery.hpp"

#include <set>

#include "comm/contexts.hpp"
#include "comm/recovery/survivor_tree.hpp"

namespace weft {
namespace {

// After a death, a collective that the dead rank had finished may still complete for so long. Then all those
// that include it fail, since a rank that has seen an error may never call them.
constexpr os::Nanoseconds time_to_finish = 200 * os::millisecond;

std::vector<int> neighbours_in(const Group& members, const Endpoint& endpoint) {
  const int own = members.rank_of(endpoint.identity.self).value();
  return SurvivorTree(own, members.size(), endpoint.failures.dead_ranks(members)).neighbours();
}

}  // namespace

Recovery::Recovery(Endpoint& endpoint, Bootstrap& bootstrap)
    : PackedService(endpoint, MessageKind::recovery), bootstrap_(bootstrap) {
  endpoint.recovery = this;
  endpoint.failures.observer = this;
  if (endpoint.identity.tolerates_faults) endpoint.progress.add_observer(*this);
}

void Recovery::send(ProcessId to, const PackBuffer& message) try {
  PackedService::send(endpoint_.peers.at(to), message);
} catch (const Error&) {
  if (to.job == endpoint_.identity.self.job) throw;  // the address of a past job may have been forgotten
}

void Recovery::start_connecting() {
  connects_ = true;
  for (const Team& team : endpoint_.communicators) connect(static_cast<const Communicator&>(team));
}

void Recovery::connect(const Communicator& comm) {
  if (!connects_ || connected_ == comm.group) return;
  connected_ = comm.group;
  const GroupRef members = comm.members();
  for (const int rank : neighbours_in(*members, endpoint_))
    send(members->at(rank), PackBuffer().put(Topic{{}, Kind::hello, 0}));
  if (endpoint_.failures.any()) on_death();
}

void Recovery::revoke(const Communicator& comm) {
  on_notice({comm.context, Kind::revoked, 0}, comm.members(), -1);
}

void Recovery::on_abandoned(const Team& team, int sequence) {
  on_notice({team.scope.context, Kind::abandoned, sequence}, team.members(), -1);
}

void Recovery::on_death() {
  has_news_ = true;
  if (close_collectives_at_ == 0) close_collectives_at_ = endpoint_.scheduler.now() + time_to_finish;
  endpoint_.progress.schedule(*this);
}

void Recovery::on_fruitless_tests() {
  if (close_collectives_at_ == 0 || endpoint_.scheduler.now() < close_collectives_at_) return;
  close_collectives_at_ = 0;
  // A copy, since ending a request may free a communicator.
  std::vector<Ref<const Team>> communicators;
  for (const Team& comm : endpoint_.communicators) communicators.emplace_back(&comm);
  for (const Ref<const Team>& comm : communicators) {
    if (comm->is_revoked || endpoint_.failures.dead_ranks(*comm->members()).empty()) continue;
    for (const int mode : {1, 2})
      on_notice({contexts_of(comm->context)[mode], Kind::abandoned, Failures::all_tags}, comm->members(), -1);
  }
}

void Recovery::learn_deaths(const Group& members, const std::vector<int>& dead) {
  for (const int rank : dead) endpoint_.messenger.on_death(members.at(rank));
}

// Whatever comes from a process that is known to be dead is ignored. Agreement counts on that.
void Recovery::on_packed(Peer& from, PackBuffer& message) {
  const auto topic = message.take<Topic>();
  if (topic.kind == Kind::hello || endpoint_.failures.death_of(from.id())) return;
  if (topic.kind <= Kind::decision) return on_agreement_message(from, topic, message);
  const GroupRef members = message.take_group();
  if (topic.kind == Kind::abort) {
    limit_abort(*members, -1);
    bootstrap_.abort(static_cast<int>(topic.number), "a process of another job has aborted a communicator");
  }
  learn_deaths(*members, message.take_list<int>());
  on_notice(topic, members, members->rank_of(from.id()).value());
}

void Recovery::on_notice(const Topic& topic, const GroupRef& members, int from) {
  if (announcements_.contains(topic)) return;
  Failures& failures = endpoint_.failures;
  const std::vector<int> dead = failures.dead_ranks(*members);
  Announcement& kept = keep(topic, members, PackBuffer().put(topic).put_group(*members).put_list(dead));
  kept.told = {from};
  pass_on(kept);
  if (topic.kind == Kind::deaths) return;
  if (topic.kind == Kind::abandoned) {
    const Error other(ErrorClass::proc_failed, "another rank has given up this call");
    failures.close(topic.context, static_cast<int>(topic.number),
                   dead.empty() ? other : *failures.death_of(members->at(dead.front())));
  } else {
    for (const ContextId context : contexts_of(topic.context))
      failures.close(context, Failures::all_tags, {ErrorClass::revoked, "the communicator has been revoked"});
    for (Team& comm : endpoint_.communicators) comm.is_revoked |= comm.context == topic.context;
    on_death();
  }
  endpoint_.messenger.fail_requests();
}

Recovery::Announcement& Recovery::keep(const Topic& topic, const GroupRef& members, PackBuffer message) {
  if (announcements_.size() > most_kept_) forget_old();
  return announcements_[topic] = {members, std::move(message), ++serial_};
}

void Recovery::pass_on(Announcement& announcement) {
  for (const int rank : neighbours_in(*announcement.members, endpoint_)) {
    if (std::ranges::count(announcement.told, rank) > 0) continue;
    send(announcement.members->at(rank), announcement.message);
    announcement.told.push_back(rank);
  }
}

void Recovery::forget_old() {
  std::set<ContextId> in_use;
  for (const Team& comm : endpoint_.communicators)
    for (const ContextId context : contexts_of(comm.context)) in_use.insert(context);
  std::erase_if(announcements_, [&](const auto& entry) {
    if (entry.second.serial + latest_kept > serial_ || in_use.contains(entry.first.context)) return false;
    for (const ContextId context : contexts_of(entry.first.context)) endpoint_.failures.forget(context);
    return true;
  });
  most_kept_ = announcements_.size() + in_use.size() + latest_kept;
}

// A launcher reports only its own job's deaths, so those in a communicator of several jobs are announced.
void Recovery::run() try {
  keep_skipped();
  PackedService::run();
  if (!std::exchange(has_news_, false)) return;
  for (auto& entry : announcements_) pass_on(entry.second);
  for (const Team& comm : endpoint_.communicators) {
    const GroupRef members = comm.members();
    if (members->is_within(endpoint_.identity.self.job)) continue;
    std::uint64_t hash = 0;
    for (const int rank : endpoint_.failures.dead_ranks(*members)) hash = scramble(hash + rank + 1);
    if (hash != 0) on_notice({comm.context, Kind::deaths, static_cast<Size>(hash)}, members, -1);
  }
  advance_agreements();
} catch (const std::exception&) {
  endpoint_.progress.end_job_for_exception("fault tolerance");
}

void Recovery::limit_abort(const Group& members, int exit_status) {
  std::vector<int> own_ranks;
  std::set<JobId> asked;
  const PackBuffer request = PackBuffer().put(Topic{{}, Kind::abort, exit_status}).put_group(members);
  for_each_member(members, [&](ProcessId process) {
    if (process.job == endpoint_.identity.self.job)
      own_ranks.push_back(process.rank);
    else if (exit_status >= 0 && !endpoint_.failures.death_of(process) && asked.insert(process.job).second)
      send(process, request);
  });
  const os::Nanoseconds deadline = endpoint_.scheduler.now() + os::second;
  endpoint_.messenger.poll_until([&] {
    return asked.empty() || endpoint_.scheduler.now() > deadline ||
           (!endpoint_.progress.poll_transports() && !endpoint_.peers.has_backlog());
  });
  if (std::ssize(own_ranks) < endpoint_.identity.size) bootstrap_.limit_abort(own_ranks);
}

}  // namespace weft
