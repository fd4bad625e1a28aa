// A team divided into two stages: the members on this node, and one leader from each node. A node's members
// are in the order of their ranks in the job, and the first is the leader.
#pragma once

#include "bootstrap/placement.hpp"
#include "coll/collective_team.hpp"

namespace weft::coll {

struct Leaders {
  Ref<const Group> group;
  bool is_in_order;  // the team's ranks run through one node after the other
};

// The members must be of the job that `placement` describes.
Leaders find_leaders(const Group& members, const Placement& placement);

class Nodes {
 public:
  enum : std::uint64_t { stage_here, stage_of_leaders, stage_of_fallback };

  Nodes(const CollectiveTeam& team, Leaders found);

  CollectiveTeam& here() const { return *here_; }
  // Null unless this rank is a leader.
  CollectiveTeam* leaders() const { return leaders_.get(); }
  int count() const { return count_; }
  bool is_in_order() const { return is_in_order_; }

  // For a rank of the team: its rank in here() if it is on this node, and the rank of its leader in
  // leaders(). Only a leader may ask for the latter.
  std::optional<int> rank_here(int rank) const;
  int leader_of(int rank) const;
  // The team's ranks on each node, in the order of leaders(). It grows with the team, so it is made on first
  // use.
  const std::vector<std::vector<int>>& ranks_by_node() const;

 private:
  Ref<Group> members_on(int node) const;

  const CollectiveTeam& team_;
  const Placement& placement_;
  const int count_;
  Ref<CollectiveTeam> here_;
  Ref<CollectiveTeam> leaders_;
  bool is_in_order_;
  mutable std::vector<std::vector<int>> ranks_by_node_;
};

}  // namespace weft::coll
