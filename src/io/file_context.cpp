#include "io/file_context.hpp"

#include "coll/nodes.hpp"

namespace weft::io {
namespace {

class FileTeam final : public Team {
 public:
  FileTeam(const Team& original, ContextId id, std::string file_name)
      : Team(original.endpoint, original.group, original.rank, id), file_name_(std::move(file_name)) {
    scope = original.scope;
  }

  std::string label() const override { return fmt::format("the file '{}'", file_name_); }

 private:
  std::string file_name_;
};

Ref<CollectiveTeam> team_of_one(Endpoint& endpoint, ContextId id) {
  const auto self = make_ref<Group>();
  self->append(endpoint.identity.self);
  return make_ref<CollectiveTeam>(endpoint, self, 0, id);
}

// Takes one rank from each node before a second from any. The aggregators of one node are far apart in rank,
// and so likely on different sockets.
void spread_over_nodes(const Group& members, const Placement& placement, Size wanted, Size per_node,
                       Group& chosen) {
  const Ref<const Group> leaders = coll::find_leaders(members, placement).group;
  const Size nodes = std::min<Size>(leaders->size(), wanted > 0 ? wanted : INT32_MAX);
  const Size count = std::min<Size>(members.size(), wanted > 0 ? wanted : nodes * per_node);
  const Size rounds = divide_up(count, nodes);
  for (Size index = 0; index < count; ++index) {
    const ProcessId leader = leaders->at(static_cast<int>(index % nodes * leaders->size() / nodes));
    const int node = placement.node_of(leader.rank), first = placement.local_index(leader.rank);
    const Size ranks_there = std::min(placement.ranks_on(node) - first, members.size());
    const Size local_rank = index / nodes * std::max<Size>(1, ranks_there / rounds);
    if (local_rank >= ranks_there) continue;
    const ProcessId candidate{leader.job, placement.rank_at(node, first + static_cast<int>(local_rank))};
    if (members.rank_of(candidate)) chosen.append(candidate);
  }
}

}  // namespace

FileContext::FileContext(Communicator& members, std::string_view name, int flags)
    : endpoint(members.endpoint),
      storage(endpoint, name, flags,
              endpoint.identity.placement.node_count() == 1 &&
                  members.group->is_within(endpoint.identity.self.job)),
      team(make_ref<CollectiveTeam>(endpoint, members.group, members.rank, members.next_context())),
      self_team(team_of_one(endpoint, members.next_context())),
      message_team(make_ref<FileTeam>(*team, members.next_context(), storage.name())) {
  team->name_after(message_team.get());
  team->scope = message_team->scope = {members.context, members.group};
}

Ref<Team> FileContext::make_server_team() const {
  return make_ref<FileTeam>(*team, derive_context(message_team->context, 0), storage.name());
}

// Lustre's clients take turns at a lock on a target. So by default a target has one aggregator, unless all
// are on one node and share its locks. A greater number is a multiple of the targets, so that each keeps to
// one target.
Ref<const Group> FileContext::aggregators(const Hints& used) {
  if (used.aggregators == aggregators_wanted_) return aggregators_;
  aggregators_ = choose_aggregators(used.aggregators);
  const Size count = aggregators_->size(), targets = used.striping.count;
  if (targets > 0 && count > targets)
    aggregators_ = choose_aggregators(used.aggregators > 0 || team->is_on_one_node() ? count - count % targets
                                                                                     : targets);
  aggregators_wanted_ = used.aggregators;
  return aggregators_;
}

// `wanted` is 0 for the default.
Ref<const Group> FileContext::choose_aggregators(Size wanted) const {
  const Group& members = *team->group;
  const Size per_node = endpoint.settings.io_aggregators;
  const auto chosen = make_ref<Group>();
  if (members.is_within(endpoint.identity.self.job)) {
    spread_over_nodes(members, endpoint.identity.placement, wanted, per_node, *chosen);
  } else {
    // Where the ranks of other jobs run is not known.
    const Size count = std::min<Size>(members.size(), wanted > 0 ? wanted : per_node);
    for (Size index = 0; index < count; ++index)
      chosen->append(members.at(static_cast<int>(index * members.size() / count)));
  }
  return chosen;
}

}  // namespace weft::io
