#include "coll/nodes.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

// The usual case, which needs no search: evenly spaced ranks of a job that fills one node after the other.
std::optional<Leaders> leaders_of_range(const Group& members, const Placement& placement) {
  if (members.runs().size() != 1 || placement.blocks().size() != 1) return std::nullopt;
  const Group::Run& range = members.runs().front();
  const int each = placement.blocks().front().ranks_each;
  const int step = std::abs(range.stride);
  const int lowest = std::min(range.first.rank, members.at(range.count - 1).rank);
  const int first_node = lowest / each;
  const int last_node = (lowest + (range.count - 1) * step) / each;
  if (last_node >= placement.blocks().front().nodes) return std::nullopt;
  const JobId job = range.first.job;
  const auto lowest_on = [&](int node) {
    return ProcessId{job, lowest + static_cast<int>(round_up(node * each - lowest, step))};
  };
  auto leaders = make_ref<Group>();
  if (step >= each) {
    leaders->append({{job, lowest}, step, range.count});
  } else {
    leaders->append(ProcessId{job, lowest});
    if (each % step == 0)
      leaders->append({lowest_on(first_node + 1), each, last_node - first_node});
    else
      for (int node = first_node + 1; node <= last_node; ++node) leaders->append(lowest_on(node));
  }
  return Leaders{leaders, range.stride > 0};
}

}  // namespace

Leaders find_leaders(const Group& members, const Placement& placement) {
  if (std::optional<Leaders> found = leaders_of_range(members, placement)) return *found;
  std::vector<int> lowest(placement.node_count(), INT_MAX);
  bool is_in_order = true;
  std::pair<int, int> previous{-1, -1};
  for (const Group::Run& run : members.runs()) {
    for (int i = 0; i < run.count; ++i) {
      const int rank = run.first.rank + i * run.stride;
      const int node = placement.node_of(rank);
      lowest[node] = std::min(lowest[node], rank);
      is_in_order = is_in_order && previous < std::pair(node, rank);
      previous = {node, rank};
    }
  }
  auto leaders = make_ref<Group>();
  const JobId job = members.at(0).job;
  for (const int rank : lowest)
    if (rank != INT_MAX) leaders->append(ProcessId{job, rank});
  return {leaders, is_in_order};
}

Nodes::Nodes(const CollectiveTeam& team, Leaders found)
    : team_(team),
      placement_(team.endpoint.identity.placement),
      count_(found.group->size()),
      here_(team.make_stage(members_on(placement_.node_of(team.endpoint.identity.self.rank)), stage_here)),
      leaders_(team.make_stage(std::move(found.group), stage_of_leaders)),
      is_in_order_(found.is_in_order) {}

Ref<Group> Nodes::members_on(int node) const {
  auto members = make_ref<Group>();
  for (int index = 0, count = placement_.ranks_on(node); index < count; ++index) {
    const ProcessId process{team_.endpoint.identity.self.job, placement_.rank_at(node, index)};
    if (team_.group->rank_of(process)) members->append(process);
  }
  return members;
}

std::optional<int> Nodes::rank_here(int rank) const { return here_->group->rank_of(team_.group->at(rank)); }

int Nodes::leader_of(int rank) const {
  const ProcessId member = team_.group->at(rank);
  const int node = placement_.node_of(member.rank);
  for (int index = 0;; ++index)
    if (const auto leader = leaders_->group->rank_of({member.job, placement_.rank_at(node, index)}))
      return *leader;
}

const std::vector<std::vector<int>>& Nodes::ranks_by_node() const {
  if (!ranks_by_node_.empty()) return ranks_by_node_;
  std::vector<std::vector<int>> all(placement_.node_count());
  for (int rank = 0; rank < team_.size(); ++rank)
    all[placement_.node_of(team_.group->at(rank).rank)].push_back(rank);
  std::erase_if(all, [](const std::vector<int>& ranks) { return ranks.empty(); });
  all.shrink_to_fit();
  return ranks_by_node_ = std::move(all);
}

}  // namespace weft::coll
