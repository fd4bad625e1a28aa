#include "watch/deadlock/wait_for_graph.hpp"

#include <algorithm>

namespace weft::watch {
namespace {

// Starts with every rank stuck, and repeatedly frees the ranks whose clauses free ranks could satisfy.
class GraphReduction {
 public:
  explicit GraphReduction(const WaitForGraph& graph) {
    for (const auto& [rank, wait_for] : graph) stuck_.insert(rank);
    inactive_ = stuck_;
    for (std::size_t freed = 1; freed > 0;) {
      freed = 0;
      for (const auto& [rank, wait_for] : graph) {
        const bool returns = !unsatisfiable_clause(wait_for);
        if (returns) freed += stuck_.erase(rank);
        if (returns || wait_for.has_open_background || is_satisfiable(wait_for.background))
          freed += inactive_.erase(rank);
      }
    }
  }

  const Clause* unsatisfiable_clause(const WaitForRecord& wait_for) const {
    for (const Clause& clause : wait_for.clauses)
      if (!is_satisfiable(clause)) return &clause;
    return nullptr;
  }
  bool is_stuck(int rank) const { return stuck_.contains(rank); }
  bool is_inactive(int rank) const { return inactive_.contains(rank); }

 private:
  bool is_satisfiable(const Clause& clause) const {
    return std::ranges::any_of(clause, [&](WaitForEdge edge) {
      return !(edge.needs_new_call ? stuck_ : inactive_).contains(edge.rank);
    });
  }

  std::set<int> stuck_;     // ranks that will never return from their call
  std::set<int> inactive_;  // stuck ranks that will never send from the background either
};

}  // namespace

PackBuffer WaitForRecord::pack() const {
  PackBuffer packed;
  packed.put(clauses.size());
  for (const Clause& clause : clauses) packed.put_list(clause);
  return packed.put_list(background).put(has_open_background).put(is_finalizing).put(digest).put(idle_time);
}

WaitForRecord WaitForRecord::take(PackBuffer& packed) {
  std::vector<Clause> clauses;
  for (auto left = packed.take<std::size_t>(); left > 0; --left)
    clauses.push_back(packed.take_list<WaitForEdge>());
  return {std::move(clauses),  packed.take_list<WaitForEdge>(), packed.take<bool>(),
          packed.take<bool>(), packed.take<std::uint64_t>(),    packed.take<os::Nanoseconds>()};
}

DeadlockedSet find_deadlocked_set(WaitForGraph graph, int rank) {
  for (auto& [other, wait_for] : graph)
    if (wait_for.is_finalizing && !wait_for.clauses.empty() && !graph.at(rank).is_finalizing)
      wait_for.clauses.insert(wait_for.clauses.begin(), {{rank, true}});
  const GraphReduction reduction(graph);
  DeadlockedSet set;
  if (!reduction.is_stuck(rank)) return set;
  const auto reason_of = [&](int stuck) -> const Clause& {
    assert(reduction.is_stuck(stuck));
    return *reduction.unsatisfiable_clause(graph.at(stuck));
  };

  for (std::vector<int> pending{rank}; !pending.empty();) {
    const int member = pending.back();
    pending.pop_back();
    if (!set.members.insert(member).second) continue;
    for (const WaitForEdge edge : reason_of(member)) pending.push_back(edge.rank);
    if (reduction.is_inactive(member))
      for (const WaitForEdge edge : graph.at(member).background) pending.push_back(edge.rank);
  }

  std::vector<int>& path = set.cycle;
  while (std::find(path.begin(), path.end(), rank) == path.end()) {
    path.push_back(rank);
    const Clause& reason = reason_of(rank);
    const auto other = std::ranges::find_if(reason, [&](WaitForEdge edge) { return edge.rank != rank; });
    if (other != reason.end()) rank = other->rank;
  }
  path.erase(path.begin(), std::find(path.begin(), path.end(), rank));
  std::rotate(path.begin(), std::min_element(path.begin(), path.end()), path.end());
  return set;
}

}  // namespace weft::watch
