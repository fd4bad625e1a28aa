#include "coll/collective_team.hpp"

#include "coll/nodes.hpp"
#include "coll/shared/segment.hpp"
#include "p2p/endpoint.hpp"

namespace weft {

// Salts for derived context ids. Duplicates use those from `first_duplicate_salt` on.
constexpr std::uint64_t local_salt = 0;
constexpr std::uint64_t first_stage_salt = 1;
constexpr std::uint64_t first_duplicate_salt = 16;

// A program may have many thousands of persistent collectives, and a process only 65,530 mappings.
constexpr int most_duplicates_with_segment = 64;

CollectiveTeam::CollectiveTeam(Endpoint& home, Ref<const Group> ranks, int own_rank, ContextId id)
    : Team(home, std::move(ranks), own_rank, id) {}

// The local teams of the two groups have the same context id, which is safe since they share no process.
CollectiveTeam::CollectiveTeam(Endpoint& home, Ref<const Group> local_members,
                               Ref<const Group> remote_members, int own_rank, ContextId id)
    : Team(home, std::move(remote_members), own_rank, id),
      local_(make_ref<CollectiveTeam>(home, std::move(local_members), own_rank,
                                      derive_context(id, local_salt))) {
  local_->name_after(this);
  local_->scope = scope;
}

CollectiveTeam::~CollectiveTeam() {
  if (is_counted_in_parent_) --parent_->duplicates_with_segment_;
}

Ref<CollectiveTeam> CollectiveTeam::duplicate() {
  const ContextId id = derive_context(context, first_duplicate_salt + calls_.count());
  calls_.begin({coll::Kind::persistent_init});
  Ref<CollectiveTeam> child = local_ ? make_ref<CollectiveTeam>(endpoint, local_->group, group, rank, id)
                                     : make_ref<CollectiveTeam>(endpoint, group, rank, id);
  child->parent_ = Ref<CollectiveTeam>(this);
  // After a failure, the ranks' counts of calls may differ, and with them the ids of their duplicates.
  child->local().scope = child->scope = {owner_->context, members()};
  child->name_after(this);
  return child;
}

Ref<CollectiveTeam> CollectiveTeam::make_stage(Ref<const Group> ranks, std::uint64_t stage) const {
  const std::optional<int> own_rank = ranks->rank_of(endpoint.identity.self);
  if (!own_rank) return nullptr;
  auto part = make_ref<CollectiveTeam>(endpoint, std::move(ranks), *own_rank,
                                       derive_context(context, first_stage_salt + stage));
  part->name_after(this);
  part->scope = scope;
  part->knows_nodes_ = true;  // a stage has no stages
  part->is_on_one_node_ = stage == coll::Nodes::stage_here;
  return part;
}

void CollectiveTeam::find_nodes() {
  const Identity& identity = endpoint.identity;
  // Only this job's placement is known.
  if (!is_inter() && group->is_within(identity.self.job)) {
    is_on_one_node_ = identity.placement.node_count() == 1;
    if (!is_on_one_node_) {
      coll::Leaders leaders = coll::find_leaders(*group, identity.placement);
      const int node_count = leaders.group->size();
      is_on_one_node_ = node_count == 1;
      if (node_count > 1 && node_count < size())
        nodes_ = std::make_unique<coll::Nodes>(*this, std::move(leaders));
    }
  }
  knows_nodes_ = true;
}

bool CollectiveTeam::has_stages(bool needs_order) {
  return nodes() && (!needs_order || nodes_->is_in_order());
}

bool CollectiveTeam::reserve_segment() {
  if (!parent_) return true;
  is_counted_in_parent_ = parent_->duplicates_with_segment_ < most_duplicates_with_segment;
  if (is_counted_in_parent_) ++parent_->duplicates_with_segment_;
  return is_counted_in_parent_;
}

void CollectiveTeam::set_segment(std::unique_ptr<coll::Segment> segment) { segment_ = std::move(segment); }

}  // namespace weft
