#include "p2p/failures.hpp"

namespace weft {

bool Failures::check(const Team& team) const {
  const Group& needed = team.scope.required ? *team.scope.required : *team.group;
  if (closures_.contains(team.scope.context) || of_any_member(needed, 0) || of_any_member(*team.group, 0))
    return false;
  team.intact_at = version_;
  return true;
}

// A dead process with a link counts once the link has delivered all that it had sent.
const Error* Failures::find(const Team& team, int rank, int tag) const {
  if (const Error* closure = closure_of(team.scope.context, tag)) return closure;
  if (const Error* missing = team.scope.required ? of_any_member(*team.scope.required, 0) : nullptr)
    return missing;
  if (rank < 0) return rank == any_source ? of_any_member(*team.group, team.acknowledged) : nullptr;
  const auto known = peers_.known().find(team.group->at(rank).key());
  return known != peers_.known().end() ? known->second->failure.get() : death_of(team.group->at(rank));
}

const Error* Failures::find(const Waitable& what) const {
  WaitRecord record;
  what.describe(record);
  for (const Need& need : record.needs)
    if (const Error* failure = of(*need.team, need.rank, need.tag)) return failure;
  return nullptr;
}

const Error* Failures::of_any_member(const Group& group, std::size_t acknowledged) const {
  for (std::size_t index = acknowledged; index < dead_.size(); ++index)
    if (group.rank_of(dead_[index])) return death_of(dead_[index]);
  for (const Peer::LossEntry& lost : peers_.lost())
    if (group.rank_of(lost.peer.id()) && !death_of(lost.peer.id())) return lost.peer.failure.get();
  return nullptr;
}

const Error* Failures::death_of(ProcessId process) const {
  const auto found = deaths_.find(process);
  return found == deaths_.end() ? nullptr : &found->second;
}

std::vector<int> Failures::dead_ranks(const Group& group, std::size_t count) const {
  std::vector<int> ranks;
  for (std::size_t index = 0; index < std::min(count, dead_.size()); ++index)
    if (const std::optional<int> rank = group.rank_of(dead_[index])) ranks.push_back(*rank);
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

// Sequence numbers wrap around at 2^31.
const Error* Failures::closure_of(ContextId context, int tag) const {
  const auto found = closures_.find(context);
  if (found == closures_.end()) return nullptr;
  const auto& [first_tag, why] = found->second;
  return first_tag == all_tags || ((Size{tag} - first_tag) & INT32_MAX) < INT32_MAX / 2 ? &why : nullptr;
}

void Failures::add_death(ProcessId process, bool is_of_own_job) {
  dead_.reserve(dead_.size() + 1);
  deaths_.try_emplace(
      process, ErrorClass::proc_failed,
      fmt::format("rank {} of {} has died", process.rank, is_of_own_job ? "MPI_COMM_WORLD" : "another job"));
  dead_.push_back(process);
  ++version_;
  if (observer) observer->on_death();
}

bool Failures::close(ContextId context, int first_tag, const Error& why) {
  if (first_tag != all_tags && closure_of(context, first_tag)) return false;
  closures_.insert_or_assign(context, Closure{first_tag, why});
  ++version_;
  return true;
}

}  // namespace weft
