// Which node each rank of a job runs on. It is a repeating pattern, so it does not grow with the job.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"

namespace weft {

class Placement {
 public:
  // `ranks_each` consecutive ranks on each of `nodes` consecutive nodes.
  struct Block {
    int first_node, nodes, ranks_each;
  };

  // One rank on one node.
  Placement() : Placement(1, {{0, 1, 1}}) {}
  // The blocks repeat until all `ranks` are placed.
  Placement(int ranks, std::vector<Block> blocks);

  // From the node of each rank. Nodes are numbered from 0 without gaps.
  static Placement of_nodes(const std::vector<int>& nodes);
  // From the name of each rank's host. Nodes are numbered in the order of their first ranks.
  static Placement of_hosts(int ranks, FunctionRef<std::string(int)> host_of);
  // PMI's notation: "(vector,(0,2,4),(2,1,3))". Nothing if the text is not a placement.
  static std::optional<Placement> parse(int ranks, std::string_view text);
  std::string text() const;

  int rank_count() const { return ranks_; }
  int node_count() const;
  int node_of(int rank) const;
  int ranks_on(int node) const { return count_below(ranks_, node); }
  // Ranks of a node are numbered from 0 in the order of their ranks in the job.
  int local_index(int rank) const { return count_below(rank, node_of(rank)); }
  int rank_at(int node, int local_index) const;

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  // How many of the ranks below `limit` are on `node`.
  int count_below(int limit, int node) const;

  int ranks_;
  int period_ = 0;  // how many ranks the blocks place before they repeat
  std::vector<Block> blocks_;
};

}  // namespace weft
