#include "coll/selection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "coll/nodes.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

struct Situation {
  int ranks;
  int nodes;
  Size bytes;

  int per_node() const { return ranks / nodes; }
  Size slice() const { return bytes / ranks; }
  bool is_power_of_two() const { return std::has_single_bit(static_cast<unsigned>(ranks)); }
};

struct Rule {
  Kind kind;
  Algorithm algorithm;
  std::string_view name;
  bool (*suits)(Situation);
};

constexpr bool always(Situation) { return true; }

// The first rule that suits a call wins. `nodes` is passed over where it does not apply. The conditions here
// are for ranks on one node.
// clang-format off
#define WHEN(condition) [](Situation s) { return condition; }
constexpr Rule rules[] = {
  {Kind::barrier,        Algorithm::nodes,         "barrier:nodes",            always},
  {Kind::barrier,        Algorithm::dissemination, "barrier:dissemination",    always},
  {Kind::allreduce,      Algorithm::nodes,         "allreduce:nodes",          always},
  {Kind::allreduce,      Algorithm::split,         "allreduce:split",          WHEN(s.bytes >= (s.ranks > 2 ? 16 : 64) * KiB && s.slice() >= 16)},
  {Kind::allreduce,      Algorithm::doubling,      "allreduce:doubling",       always},
  {Kind::broadcast,      Algorithm::nodes,         "bcast:nodes",              always},
  {Kind::broadcast,      Algorithm::split,         "bcast:split",              WHEN(s.ranks > 4 && s.bytes >= 128 * KiB)},
  {Kind::broadcast,      Algorithm::tree,          "bcast:tree",               always},
  {Kind::reduce,         Algorithm::nodes,         "reduce:nodes",             always},
  {Kind::reduce,         Algorithm::split,         "reduce:split",             WHEN(s.ranks > 2 && s.bytes >= 64 * KiB && s.slice() >= 16)},
  {Kind::reduce,         Algorithm::tree,          "reduce:tree",              always},
  {Kind::reduce_scatter, Algorithm::direct,        "reduce_scatter:direct",    WHEN(s.ranks <= 8 || (!s.is_power_of_two() && s.slice() >= 16 * KiB))},
  {Kind::reduce_scatter, Algorithm::halving,       "reduce_scatter:halving",   always},
  {Kind::allgather,      Algorithm::nodes,         "allgather:nodes",          WHEN(s.bytes < 32 * KiB)},
  {Kind::allgather,      Algorithm::ring,          "allgather:ring",           WHEN(s.ranks <= 3 || s.bytes >= 32 * KiB)},
  {Kind::allgather,      Algorithm::dissemination, "allgather:dissemination",  always},
  {Kind::allgatherv,     Algorithm::ring,          "allgatherv:ring",          WHEN(s.ranks <= 3 || s.bytes >= 16 * KiB)},
  {Kind::allgatherv,     Algorithm::dissemination, "allgatherv:dissemination", always},
  {Kind::alltoall,       Algorithm::bruck,         "alltoall:bruck",           WHEN(s.ranks > 16 && s.bytes <= 256)},
  {Kind::alltoall,       Algorithm::direct,        "alltoall:direct",          always},
  {Kind::alltoallv,      Algorithm::bruck,         "alltoallv:bruck",          WHEN(s.ranks > 128)},
  {Kind::alltoallv,      Algorithm::direct,        "alltoallv:direct",         always},
  {Kind::gather,         Algorithm::tree,          "gather:tree",              WHEN(s.ranks > 8 && s.bytes <= 2 * KiB)},
  {Kind::gather,         Algorithm::direct,        "gather:direct",            always},
  {Kind::gatherv,        Algorithm::tree,          "gatherv:tree",             WHEN(s.ranks > 32)},
  {Kind::gatherv,        Algorithm::direct,        "gatherv:direct",           always},
  {Kind::scatter,        Algorithm::tree,          "scatter:tree",             WHEN(s.ranks > 8 && s.bytes <= 2 * KiB)},
  {Kind::scatter,        Algorithm::direct,        "scatter:direct",           always},
  {Kind::scatterv,       Algorithm::tree,          "scatterv:tree",            WHEN(s.ranks > 32)},
  {Kind::scatterv,       Algorithm::direct,        "scatterv:direct",          always},
  {Kind::scan,           Algorithm::pipeline,      "scan:pipeline",            WHEN(s.slice() >= 32 * KiB || (s.ranks <= 16 && s.bytes * (s.ranks - 1) > 4 * KiB))},
  {Kind::scan,           Algorithm::doubling,      "scan:doubling",            always},
};

// The same for ranks on several nodes. The limits come from the model of `weft sim`, and bench/selection.py
// checks them. A kind has one condition beside that of `nodes`; if it fails, the last rule is left.
bool suits_between_nodes(const Rule& rule, Situation s) {
  const bool ring_pays = s.bytes >= 512 * KiB || s.bytes * (s.per_node() - 3) >= 5 * KiB;
  const bool tree_pays = s.ranks >= 32 && s.bytes <= 8 * KiB && (s.ranks >= 96 || s.bytes <= 256 || s.bytes > 4 * KiB);
  if (rule.algorithm == Algorithm::nodes) {
    switch (rule.kind) {
      case Kind::reduce:         return s.slice() < 16 * KiB && (s.ranks > 64 || s.bytes < 8 * KiB);
      case Kind::allreduce:      return s.slice() < 32 * KiB;
      case Kind::allgather:      return s.bytes <= 32 || (s.bytes < 32 * KiB && (s.per_node() >= 16 || s.bytes > 8 * KiB));
      default:                   return true;
    }
  }
  switch (rule.kind) {
    case Kind::broadcast:        return s.ranks > 2 && s.bytes >= (s.ranks >= 16 ? 16 : 256) * KiB && s.slice() >= 16;
    case Kind::reduce:           return s.ranks > 2 && s.bytes >= 8 * KiB && s.slice() >= 128;
    case Kind::allreduce:        return s.ranks > 2 && s.bytes >= 8 * KiB && s.slice() >= 32;
    case Kind::reduce_scatter:   return s.ranks < 32 || (!s.is_power_of_two() && s.slice() >= 64 * KiB);
    case Kind::allgather:
    case Kind::allgatherv:       return ring_pays;
    case Kind::alltoall:         return s.ranks >= 24 && s.bytes <= (s.ranks >= 48 && s.per_node() == 1 ? 256 : 128);
    case Kind::gather:
    case Kind::scatter:          return tree_pays;
    case Kind::alltoallv:
    case Kind::gatherv:
    case Kind::scatterv:         return s.ranks > 64;
    case Kind::scan:             return s.ranks >= 7 && s.bytes >= 256 * KiB && s.slice() >= (s.per_node() > 1 ? 8 : 64) * KiB;
    default:                     return true;
  }
}
#undef WHEN
// clang-format on

// The rules of a kind lie together.
std::span<const Rule> rules_for(Kind kind) {
  static constexpr auto places = [] {
    std::array<std::pair<int, int>, static_cast<int>(Kind::composite)> found{};
    for (int index = 0; index < static_cast<int>(std::size(rules)); ++index) {
      auto& [first, count] = found[static_cast<int>(rules[index].kind)];
      if (count++ == 0) first = index;
    }
    return found;
  }();
  const auto [first, count] = places[static_cast<int>(kind)];
  return std::span(rules).subspan(first, count);
}

// Stages take the ranks node by node, which an allgather and some reductions need to be their own order.
bool has_usable_nodes(CollectiveTeam& team, Kind kind, const Operation* op) {
  const Nodes* nodes = team.nodes();
  const bool needs_order = kind == Kind::allgather || (op && !op->is_commutative());
  return nodes && (!needs_order || nodes->is_in_order());
}

bool is_named(const CollectiveTeam& team, const Rule& rule) {
  const std::vector<std::string>& names = team.endpoint.settings.coll_algorithms;
  return std::find(names.begin(), names.end(), rule.name) != names.end();
}

}  // namespace

Algorithm choose(CollectiveTeam& team, Kind kind, Size bytes, const Operation* op) {
  const std::span<const Rule> candidates = rules_for(kind);
  const auto applies = [&](const Rule& rule) {
    return rule.algorithm != Algorithm::nodes || has_usable_nodes(team, kind, op);
  };
  if (!team.endpoint.settings.coll_algorithms.empty())
    for (const Rule& rule : candidates)
      if (applies(rule) && is_named(team, rule)) return rule.algorithm;
  const int nodes = team.is_on_one_node() ? 1 : team.nodes() ? team.nodes()->count() : team.size();
  const Situation situation{team.size(), nodes, bytes};
  for (const Rule& rule : candidates)
    if (applies(rule) && (nodes == 1 ? rule.suits(situation) : suits_between_nodes(rule, situation)))
      return rule.algorithm;
  return candidates.back().algorithm;
}

bool is_forced(const CollectiveTeam& team, Kind kind) {
  const std::span<const Rule> candidates = rules_for(kind);
  return std::any_of(candidates.begin(), candidates.end(),
                     [&](const Rule& rule) { return is_named(team, rule); });
}

}  // namespace weft::coll
