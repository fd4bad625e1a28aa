// Graph topologies. Every rank holds the whole of a Graph, but only its own edges of a DistributedGraph.
#pragma once

#include "comm/communicator.hpp"

namespace weft {

class Graph final : public Topology {
 public:
  // The neighbours of node i are edges[ends[i - 1]] up to edges[ends[i]].
  Graph(std::span<const int> node_ends, const int* all_edges, int own_rank);

  std::span<const int> neighbours_of(int node) const;

  const std::vector<int> ends;
  const std::vector<int> edges;
};

// Throws unless the arrays describe a valid graph of at most `processes` nodes.
void check_graph(std::span<const int> ends, const int* edges, int processes);
// Collective. Ranks beyond the graph's nodes get null.
CommunicatorRef create_graph(Communicator& parent, std::span<const int> ends, const int* edges);

class DistributedGraph final : public Topology {
 public:
  explicit DistributedGraph(bool weighted) : Topology(Kind::distributed_graph), is_weighted(weighted) {}

  const bool is_weighted;
  std::vector<int> source_weights;
  std::vector<int> destination_weights;
};

struct Edge {
  int source, destination, weight;
};

// Collective. Each rank passes its own incoming and outgoing edges.
CommunicatorRef create_adjacent_graph(Communicator& parent, std::span<const Edge> incoming,
                                      std::span<const Edge> outgoing, bool is_weighted);
// Collective. Any process may name any edges.
CommunicatorRef create_distributed_graph(Communicator& parent, std::span<const Edge> edges, bool is_weighted);

}  // namespace weft
