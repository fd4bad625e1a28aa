// The table that picks the algorithm of every collective call. A choice uses only what all ranks of the call
// know alike. The table is in a header so that the shared-memory rows compile down to their bare conditions.
#pragma once

#include <algorithm>
#include <bit>
#include <iterator>

#include "coll/collective_team.hpp"
#include "node/policy.hpp"

namespace weft::coll {

// clang-format off
enum class Algorithm : std::uint8_t {
  nodes, tree, direct, split, dissemination, ring, bruck, doubling, halving, pipeline,  // by messages
  shared_flat, shared_leader, shared_sliced, shared_rounds, shared_pipeline,            // in the shared segment
  shared_tree, shared_sliced_tree,
  none,
};
// clang-format on

// What the conditions of the table can depend on.
struct Situation {
  int per_node() const { return ranks / nodes; }
  Size slice() const { return bytes / ranks; }
  Size from_others() const { return bytes * (ranks - 1); }
  bool is_power_of_two() const { return std::has_single_bit(static_cast<unsigned>(ranks)); }

  const NodePolicy& policy;
  int ranks;
  int nodes;
  // One rank's block (the average in MPI_Allgatherv), or the whole vector of a broadcast or reduction. It is
  // 0 where only some ranks know it.
  Size bytes = 0;
  bool is_oversubscribed = false;              // set only where a segment makes the ranks agree on it
  Size buffer = NodePolicy::coll_buffer_size;  // a data buffer of the segment
};

// Published in place of its size, this makes all ranks move a block as a message.
inline constexpr Size by_message = NodePolicy::never;
// A message can go from one GPU straight to another.
inline bool prefers_message(const NodePolicy& policy, const Buffer& block) {
  return block.device && block.size() > policy.eager_limit;
}

// True if the ranks of a segment are too many to read each other directly.
constexpr bool has_tree(const NodePolicy& policy, int ranks) {
  return ranks > 2 && ranks > policy.coll_one_step_max_ranks;
}

namespace table {

using Condition = bool (*)(const Situation&);

struct Rule {
  Kind kind;
  Algorithm algorithm;
  std::string_view name;  // in WEFT_COLL_ALGORITHMS. The shared rows cannot be forced, and have none.
  Condition on_one_node, on_several_nodes;
  // In a shared row of a call that only moves data: larger blocks go as messages, at their sender's choice.
  Size (*largest_block)(const Situation&) = nullptr;
};

constexpr bool always(const Situation&) { return true; }
constexpr bool never(const Situation&) { return false; }

// Between two ranks a message moves a large block sooner, since the receiver copies while the sender does.
// Among more, many messages would arrive before their receives, and be copied a third time.
constexpr Size for_all_readers(const Situation& s) {
  return s.ranks > 2 ? by_message - 1 : s.policy.coll_small_block;
}
constexpr Size for_one_reader(const Situation& s) {
  return s.ranks > 2 ? s.buffer : s.policy.coll_small_block;
}
// In a list of blocks, each needs an entry of under 8 bytes. One of a cache line or more needs padding too.
constexpr Size for_each_reader(const Situation& s) {
  if (s.ranks <= 2) return s.policy.coll_small_block;
  const Size share = s.buffer / (s.ranks - 1);
  return std::max(share - 2 * cache_line, std::min(share - 8, cache_line - 1));
}

// Slicing takes a second step, and saves each rank from reading all vectors. On an oversubscribed node a step
// costs every rank a context switch, so slicing starts later.
constexpr bool slicing_pays(const Situation& s) {
  return s.is_oversubscribed ? s.bytes * std::max(2, s.ranks - 1) > s.buffer
                             : s.from_others() > s.policy.coll_sliced_allreduce_min;
}
constexpr bool is_one_step(const Situation& s) { return s.ranks <= s.policy.coll_one_step_max_ranks; }
constexpr bool by_tree(const Situation& s) { return has_tree(s.policy, s.ranks); }
constexpr bool by_sliced_tree(const Situation& s) {
  return by_tree(s) && s.bytes > s.policy.coll_tree_sliced_min;
}
inline bool pipeline_pays(const Situation& s) {
  return s.slice() >= 32 * KiB || (s.ranks <= 16 && s.from_others() > s.policy.coll_small_block);
}
inline bool allreduce_by_nodes_pays(const Situation& s) { return s.slice() < 32 * KiB; }
inline bool ring_pays(const Situation& s) {
  return s.bytes >= 512 * KiB || s.bytes * (s.per_node() - 3) >= 5 * KiB;
}
// Smaller blocks go by Bruck's algorithm, unless its larger volume would fill the adapter that the ranks
// share.
inline bool alltoall_by_nodes_pays(const Situation& s) {
  if (s.bytes <= 128) return s.per_node() >= 8 && s.bytes >= 64 && s.bytes * s.ranks >= 16 * KiB;
  const Size direct_connections = Size{s.per_node()} * (s.ranks - s.per_node());  // of one node
  return (s.ranks >= 64 && s.bytes <= (s.ranks >= 128 ? KiB : 512)) || direct_connections > 32 * KiB;
}
constexpr bool tree_pays(const Situation& s) {
  return s.ranks >= 32 && s.bytes <= 8 * KiB && (s.ranks >= 96 || s.bytes <= 256 || s.bytes > 4 * KiB);
}

// The first row of a kind whose condition holds wins. Shared rows count only on a team that has a segment,
// and `nodes` rows only where the team has two stages. A nonblocking call sends messages unless its row is
// `shared_flat`, or `shared_sliced` for an allreduce of two ranks. The limits for several nodes come
// from the model of `weft sim`, and bench/selection.py checks them.
using enum Algorithm;
#define WHEN(condition) [](const Situation& s) { return condition; }
// clang-format off
inline constexpr Rule rules[] = {
  // kind                algorithm        name                        on one node, on several nodes, largest block
  {Kind::barrier,        shared_flat,     "",                         is_one_step, never},
  {Kind::barrier,        shared_leader,   "",                         always, always},
  {Kind::barrier,        nodes,           "barrier:nodes",            never, always},
  {Kind::barrier,        dissemination,   "barrier:dissemination",    always, always},

  {Kind::broadcast,      shared_flat,     "",                         always, never, for_all_readers},
  {Kind::broadcast,      shared_leader,   "",                         never, always},
  {Kind::broadcast,      nodes,           "bcast:nodes",              never, always},
  {Kind::broadcast,      split,           "bcast:split",              WHEN(s.ranks > 4 && s.bytes >= 128 * KiB),
                                                                      WHEN(s.ranks > 2 && s.bytes >= (s.ranks >= 16 ? 16 : 256) * KiB && s.slice() >= 16)},
  {Kind::broadcast,      tree,            "bcast:tree",               always, always},

  {Kind::gather,         shared_flat,     "",                         always, never, for_one_reader},
  {Kind::gather,         tree,            "gather:tree",              WHEN(s.ranks > 8 && s.bytes <= 2 * KiB), tree_pays},
  {Kind::gather,         direct,          "gather:direct",            always, always},
  {Kind::gatherv,        shared_flat,     "",                         always, never, for_one_reader},
  {Kind::gatherv,        tree,            "gatherv:tree",             WHEN(s.ranks > 32), WHEN(s.ranks > 64)},
  {Kind::gatherv,        direct,          "gatherv:direct",           always, always},
  {Kind::scatter,        shared_flat,     "",                         always, never, for_one_reader},
  {Kind::scatter,        tree,            "scatter:tree",             WHEN(s.ranks > 8 && s.bytes <= 2 * KiB), tree_pays},
  {Kind::scatter,        direct,          "scatter:direct",           always, always},
  {Kind::scatterv,       shared_flat,     "",                         always, never, for_each_reader},
  {Kind::scatterv,       tree,            "scatterv:tree",            WHEN(s.ranks > 32), WHEN(s.ranks > 64)},
  {Kind::scatterv,       direct,          "scatterv:direct",          always, always},

  {Kind::allgather,      shared_flat,     "",                         always, never, for_all_readers},
  {Kind::allgather,      nodes,           "allgather:nodes",          never, WHEN(s.bytes <= 32 || (s.bytes < 32 * KiB && (s.per_node() >= 16 || s.bytes > 8 * KiB)))},
  {Kind::allgather,      ring,            "allgather:ring",           WHEN(s.ranks <= 3 || s.bytes >= 32 * KiB), ring_pays},
  {Kind::allgather,      dissemination,   "allgather:dissemination",  always, always},
  {Kind::allgatherv,     shared_flat,     "",                         always, never, for_all_readers},
  {Kind::allgatherv,     ring,            "allgatherv:ring",          WHEN(s.ranks <= 3 || s.bytes >= 16 * KiB), ring_pays},
  {Kind::allgatherv,     dissemination,   "allgatherv:dissemination", always, always},
  {Kind::alltoall,       shared_flat,     "",                         always, never, for_each_reader},
  {Kind::alltoall,       nodes,           "alltoall:nodes",           never, alltoall_by_nodes_pays},
  {Kind::alltoall,       bruck,           "alltoall:bruck",           WHEN(s.ranks > 16 && s.bytes <= 256),
                                                                      WHEN(s.ranks >= 24 && s.bytes <= (s.ranks >= 48 && s.per_node() == 1 ? 256 : 128))},
  {Kind::alltoall,       direct,          "alltoall:direct",          always, always},
  {Kind::alltoallv,      shared_flat,     "",                         always, never, for_each_reader},
  {Kind::alltoallv,      nodes,           "alltoallv:nodes",          never, WHEN(s.ranks > 64)},
  {Kind::alltoallv,      bruck,           "alltoallv:bruck",          WHEN(s.ranks > 128), WHEN(s.ranks > 64)},
  {Kind::alltoallv,      direct,          "alltoallv:direct",         always, always},

  // Slices share out the work at the price of more copies, which pays only with more than two cores at work.
  {Kind::reduce,         shared_sliced_tree, "",                      WHEN(by_sliced_tree(s) && !s.is_oversubscribed), never},
  {Kind::reduce,         shared_tree,     "",                         WHEN(by_tree(s) && !s.is_oversubscribed), never},
  {Kind::reduce,         shared_sliced,   "",                         WHEN(s.ranks > 2 && !s.is_oversubscribed && s.from_others() > s.policy.coll_sliced_reduce_min), never},
  {Kind::reduce,         shared_flat,     "",                         always, never},
  {Kind::reduce,         nodes,           "reduce:nodes",             never, WHEN(s.slice() < 16 * KiB && (s.ranks > 64 || s.bytes < 8 * KiB))},
  {Kind::reduce,         split,           "reduce:split",             WHEN(s.ranks > 2 && s.bytes >= 64 * KiB && s.slice() >= 16),
                                                                      WHEN(s.ranks > 2 && s.bytes >= 8 * KiB && s.slice() >= 128)},
  {Kind::reduce,         tree,            "reduce:tree",              always, always},
  {Kind::allreduce,      shared_leader,   "",                         never, allreduce_by_nodes_pays},
  {Kind::allreduce,      shared_sliced_tree, "",                      by_sliced_tree, never},
  {Kind::allreduce,      shared_tree,     "",                         by_tree, never},
  {Kind::allreduce,      shared_sliced,   "",                         slicing_pays, never},
  {Kind::allreduce,      shared_flat,     "",                         always, never},
  {Kind::allreduce,      nodes,           "allreduce:nodes",          never, allreduce_by_nodes_pays},
  {Kind::allreduce,      split,           "allreduce:split",          WHEN(s.bytes >= (s.ranks > 2 ? 16 : 64) * KiB && s.slice() >= 16),
                                                                      WHEN(s.ranks > 2 && s.bytes >= 8 * KiB && s.slice() >= 32)},
  {Kind::allreduce,      doubling,        "allreduce:doubling",       always, always},
  {Kind::reduce_scatter, shared_flat,     "",                         WHEN(s.bytes <= std::min(s.policy.coll_small_block * s.ranks, s.buffer)), never},
  {Kind::reduce_scatter, shared_rounds,   "",                         WHEN(s.ranks <= s.policy.coll_rounds_max_ranks && s.ranks * KiB <= s.buffer), never},
  {Kind::reduce_scatter, direct,          "reduce_scatter:direct",    WHEN(s.ranks <= 8 || (!s.is_power_of_two() && s.slice() >= 16 * KiB)),
                                                                      WHEN(s.ranks < 32 || (!s.is_power_of_two() && s.slice() >= 64 * KiB))},
  {Kind::reduce_scatter, halving,         "reduce_scatter:halving",   always, always},
  {Kind::scan,           shared_flat,     "",                         WHEN(is_one_step(s) && s.from_others() <= s.policy.coll_small_block), never},
  {Kind::scan,           shared_pipeline, "",                         pipeline_pays, never},
  {Kind::exscan,         shared_flat,     "",                         WHEN(is_one_step(s) && s.from_others() <= s.policy.coll_small_block), never},
  {Kind::exscan,         shared_pipeline, "",                         WHEN(s.ranks > 2 && pipeline_pays(s)), never},
  {Kind::scan,           pipeline,        "scan:pipeline",            pipeline_pays,  // these two serve MPI_Exscan too
                                                                      WHEN(s.ranks >= 7 && s.bytes >= 256 * KiB && s.slice() >= (s.per_node() > 1 ? 8 : 64) * KiB)},
  {Kind::scan,           doubling,        "scan:doubling",            always, always},
};
// clang-format on
#undef WHEN

constexpr std::size_t first_row(Kind kind) { return std::ranges::find(rules, kind, &Rule::kind) - rules; }

}  // namespace table

// The algorithm that sends messages. `op` is the operation of a reduction.
Algorithm choose(CollectiveTeam& team, Kind kind, Size bytes = 0, const Operation* op = nullptr);

// The algorithm in the shared segment, or `none`.
template <Kind kind, std::size_t row = table::first_row(kind)>
[[gnu::always_inline]] inline Algorithm choose_shared(const Situation& situation) {
  if constexpr (constexpr table::Rule rule = table::rules[row]; rule.kind == kind && rule.name.empty()) {
    if (situation.nodes == 1 ? rule.on_one_node(situation) : rule.on_several_nodes(situation))
      return rule.algorithm;
    return choose_shared<kind, row + 1>(situation);
  } else {
    return Algorithm::none;
  }
}

template <Kind kind>
inline constexpr auto largest_shared_block = table::rules[table::first_row(kind)].largest_block;

// True if WEFT_COLL_ALGORITHMS names an algorithm for this kind of call.
bool is_forced(const CollectiveTeam& team, Kind kind);

}  // namespace weft::coll
