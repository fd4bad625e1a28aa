#include "coll/selection.hpp"

#include "coll/nodes.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

using table::Rule;

// The rows of a kind that send messages. They are consecutive.
std::span<const Rule> rules_for(Kind kind) {
  static constexpr auto by_kind = [] {
    std::array<std::pair<int, int>, static_cast<int>(Kind::composite)> found{};
    for (int row = 0; row < std::ssize(table::rules); ++row) {
      auto& [first, count] = found[static_cast<int>(table::rules[row].kind)];
      if (!table::rules[row].name.empty() && count++ == 0) first = row;
    }
    return found;
  }();
  const auto [first, count] = by_kind[static_cast<int>(kind)];
  return std::span(table::rules).subspan(first, count);
}

bool is_named(const CollectiveTeam& team, const Rule& rule) {
  const std::vector<std::string>& names = team.endpoint.settings.coll_algorithms;
  return std::ranges::find(names, rule.name) != names.end();
}

}  // namespace

Algorithm choose(CollectiveTeam& team, Kind kind, Size bytes, const Operation* op) {
  const std::span<const Rule> candidates = rules_for(kind);
  const bool needs_order = kind == Kind::allgather || (op && !op->is_commutative());
  const auto applies = [&](const Rule& rule) {
    return rule.algorithm != Algorithm::nodes || team.has_stages(needs_order);
  };
  if (!team.endpoint.settings.coll_algorithms.empty())
    for (const Rule& rule : candidates)
      if (applies(rule) && is_named(team, rule)) return rule.algorithm;
  // A persistent collective asks the same at every start.
  Choice& last = team.last_choice;
  if (last.kind == kind && last.bytes == bytes && last.needs_order == needs_order) return last.algorithm;
  const int nodes = team.is_on_one_node() ? 1 : team.nodes() ? team.nodes()->count() : team.size();
  const Situation situation{team.endpoint.node_policy, team.size(), nodes, bytes};
  const auto first_that_holds = std::find_if(candidates.begin(), candidates.end() - 1, [&](const Rule& rule) {
    return applies(rule) && (nodes == 1 ? rule.on_one_node : rule.on_several_nodes)(situation);
  });
  last = {kind, needs_order, bytes, first_that_holds->algorithm};
  return last.algorithm;
}

bool is_forced(const CollectiveTeam& team, Kind kind) {
  return std::ranges::any_of(rules_for(kind), [&](const Rule& rule) { return is_named(team, rule); });
}

}  // namespace weft::coll
