// The routes among the ranks of a large segment, which follow the node's L3 domains and sockets.
//
// Data on its way to a root passes through *subtrees*. Each is a subtree of the order in reduction_order.hpp,
// and so a range of ranks. The ranks' places decide only which of those subtrees get a result of their own in
// shared memory. So the bits of a reduction do not depend on the places.
//
// Data from a root has no order to keep. It goes to the first rank of each other socket, to the first rank of
// each other L3 domain, and from there to the rest of that domain.
#pragma once

#include "coll/reduction_order.hpp"
#include "node/topology.hpp"

namespace weft::coll {

struct Subtree {
  bool has(int rank) const { return rank >= first && rank < end; }
  // The rank that acts for the subtree in a call with this root.
  int leader(int root) const { return has(root) ? root : first; }

  int first, end;  // its ranks
  int depth;       // 0 for the whole tree
  int first_child = 0, child_count = 0;
};

class NodeTree : NonMovable {
 public:
  // `places` has an entry for each rank. No subtree gets more than `fan_in` children.
  NodeTree(std::span<const CpuPlace> places, int fan_in, int own_rank);

  // The whole tree comes first, and the deepest leaves last.
  std::span<const Subtree> subtrees() const { return subtrees_; }
  std::span<const Subtree> children(const Subtree& parent) const {
    return subtrees().subspan(parent.first_child, parent.child_count);
  }
  // The subtrees that hold this rank, from its leaf up.
  std::span<const Subtree* const> path() const { return path_; }
  // Those above the leaf that this rank leads.
  std::span<const Subtree* const> led_subtrees(int root) const;
  // The leaders of the children, without this rank. Valid until the next call.
  std::span<const int> other_leaders(const Subtree& parent, int root);
  // The first rank of the right operand in the last operation over these ranks.
  int middle(int first, int end) const;

  // The rank from which `rank` gets the root's data. For the root, itself.
  int source_of(int rank, int root) const;
  // True if others may get the root's data from this rank.
  bool relays(int root) const { return firsts_[rank_].l3 == rank_ && firsts_[root].l3 != rank_; }
  // The ranks that do. Valid until the next call.
  std::span<const int> readers(int root);

 private:
  int spread(const Subtree& ranks) const;
  void add_children(int parent, int fan_in);

  const int rank_;
  const VirtualRanks order_;
  std::vector<CpuPlace> firsts_;  // for each rank, the lowest rank of its socket and of its L3 domain
  std::vector<Subtree> subtrees_;
  std::vector<const Subtree*> path_;
  std::vector<int> leaders_, readers_;
};

}  // namespace weft::coll
