#include "comm/graph.hpp"

#include "comm/bootstrap_collective.hpp"

namespace weft {
namespace {

void check_edges(std::span<const Edge> edges, int processes) {
  for (const Edge& edge : edges) {
    if (std::min(edge.source, edge.destination) < 0 || std::max(edge.source, edge.destination) >= processes)
      fail(ErrorClass::rank, "there is an edge from rank {} to rank {}, but the ranks go from 0 to {}",
           edge.source, edge.destination, processes - 1);
    if (edge.weight < 0)
      fail(ErrorClass::arg, "the edge from rank {} to rank {} has a negative weight, {}", edge.source,
           edge.destination, edge.weight);
  }
}

// An edge of MPI_Dist_graph_create that is being sent to its source or to its destination.
struct RoutedEdge {
  Edge edge;
  int declared_by;  // the rank that passed the edge
  int number;       // the edge's index in that rank's list
  int is_for_source;

  int target() const { return is_for_source ? edge.source : edge.destination; }
  // Source and destination sort by this, so that they agree on the order of parallel edges.
  std::pair<int, int> order() const { return {declared_by, number}; }
};

// Bruck's routing: in step k an edge moves 2^k ranks ahead if bit k is set in its remaining distance. That
// takes log n steps, and no rank needs to know who has edges for it.
void route_edges(BootstrapCollective& ranks, std::vector<RoutedEdge>& routed_edges) {
  const Size size = ranks.size();
  const auto ahead = [&](Size distance) { return static_cast<int>((ranks.rank() + distance + size) % size); };
  for (Size step = 1; step < size; step *= 2) {
    PackBuffer outgoing;
    std::erase_if(routed_edges, [&](const RoutedEdge& routed) {
      const bool leaves = ((routed.target() - ranks.rank() + size) % size & step) != 0;
      if (leaves) outgoing.put(routed);
      return leaves;
    });
    PackBuffer incoming = ranks.exchange(ahead(step), outgoing, ahead(-step));
    while (!incoming.empty()) routed_edges.push_back(incoming.take<RoutedEdge>());
  }
}

}  // namespace

Graph::Graph(std::span<const int> node_ends, const int* all_edges, int own_rank)
    : Topology(Kind::graph),
      ends(node_ends.begin(), node_ends.end()),
      edges(all_edges, all_edges + ends.back()) {
  const std::span<const int> neighbours = neighbours_of(own_rank);
  sources.assign(neighbours.begin(), neighbours.end());
  destinations = sources;
}

std::span<const int> Graph::neighbours_of(int node) const {
  if (node < 0 || node >= std::ssize(ends))
    fail(ErrorClass::rank, "rank {} is not in the graph, which has {} nodes", node, ends.size());
  const int begin = node == 0 ? 0 : ends[node - 1];
  return std::span(edges).subspan(begin, ends[node] - begin);
}

void check_graph(std::span<const int> ends, const int* edges, int processes) {
  const Size nodes = std::ssize(ends);
  if (nodes > processes)
    fail(ErrorClass::arg, "the graph has {} nodes, but the communicator has only {} processes", nodes,
         processes);
  int edge = 0;
  for (int node = 0; node < nodes; ++node) {
    if (ends[node] < edge)
      fail(ErrorClass::arg, "index[{}] is {}, but it cannot fall below {}", node, ends[node], edge);
    if (ends[node] > 0 && !edges) fail(ErrorClass::arg, "the array of edges is a null pointer");
    for (; edge < ends[node]; ++edge)
      if (edges[edge] < 0 || edges[edge] >= nodes)
        fail(ErrorClass::arg, "edges[{}] is {}, but the nodes go from 0 to {}", edge, edges[edge], nodes - 1);
  }
}

CommunicatorRef create_graph(Communicator& parent, std::span<const int> ends, const int* edges) {
  check_graph(ends, edges, parent.size());
  parent.synchronize();
  CommunicatorRef made = parent.first_ranks(static_cast<int>(ends.size()));
  if (made) made->topology = make_ref<Graph>(ends, edges, made->rank);
  return made;
}

CommunicatorRef create_adjacent_graph(Communicator& parent, std::span<const Edge> incoming,
                                      std::span<const Edge> outgoing, bool is_weighted) {
  check_edges(incoming, parent.size());
  check_edges(outgoing, parent.size());
  auto graph = make_ref<DistributedGraph>(is_weighted);
  for (const Edge& edge : incoming) {
    graph->sources.push_back(edge.source);
    graph->source_weights.push_back(edge.weight);
  }
  for (const Edge& edge : outgoing) {
    graph->destinations.push_back(edge.destination);
    graph->destination_weights.push_back(edge.weight);
  }
  parent.synchronize();
  CommunicatorRef made = parent.duplicate();
  made->topology = graph;
  return made;
}

CommunicatorRef create_distributed_graph(Communicator& parent, std::span<const Edge> edges,
                                         bool is_weighted) {
  check_edges(edges, parent.size());
  std::vector<RoutedEdge> routed_edges;
  for (int number = 0; number < std::ssize(edges); ++number)
    for (const int is_for_source : {0, 1})
      routed_edges.push_back({edges[number], parent.rank, number, is_for_source});
  BootstrapCollective ranks = parent.next_bootstrap_collective();
  route_edges(ranks, routed_edges);

  std::ranges::sort(routed_edges, {}, &RoutedEdge::order);
  std::vector<Edge> incoming, outgoing;
  for (const RoutedEdge& routed : routed_edges)
    (routed.is_for_source ? outgoing : incoming).push_back(routed.edge);
  return create_adjacent_graph(parent, incoming, outgoing, is_weighted);
}

}  // namespace weft
