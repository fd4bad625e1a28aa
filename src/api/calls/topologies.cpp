// The bodies of the calls for Cartesian and graph topologies.

#include "api/body.hpp"
#include "base/checked.hpp"
#include "comm/graph.hpp"
#include "comm/grid.hpp"

namespace weft::api::calls {
namespace {

template <class Wanted>
const Wanted& topology_of(const CommObject& comm, const char* called) {
  const auto* found = dynamic_cast<const Wanted*>(comm.engine->topology.get());
  if (!found) fail(ErrorClass::topology, "{} has no {} topology", comm.engine->label(), called);
  return *found;
}

const Grid& grid_of(const CommObject& comm) { return topology_of<Grid>(comm, "Cartesian"); }
const Graph& graph_of(const CommObject& comm) { return topology_of<Graph>(comm, "graph"); }
const DistributedGraph& distributed_graph_of(const CommObject& comm) {
  return topology_of<DistributedGraph>(comm, "distributed graph");
}

int dimension_count(int ndims) { return decode::natural({ndims, "ndims"}, ErrorClass::dims); }

std::vector<Grid::Axis> read_axes(int ndims, Arg<const int*> dims, Arg<const int*> periods) {
  const std::span<const int> lengths = decode::array(dims, dimension_count(ndims));
  const std::span<const int> periodic = decode::array(periods, ndims);
  std::vector<Grid::Axis> axes(ndims);
  for (int i = 0; i < ndims; ++i) axes[i] = {lengths[i], periodic[i] != 0};
  return axes;
}

std::span<int> output_for_axes(const Grid& grid, int maxdims, Arg<int*> array) {
  if (maxdims < std::ssize(grid.axes))
    fail(ErrorClass::arg, "maxdims is {}, but the grid has {} dimensions", maxdims, grid.axes.size());
  return decode::array(array, std::ssize(grid.axes));
}

void copy_truncated(std::span<const int> from, std::span<int> to) {
  std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
}

// Every weight is 1 for MPI_UNWEIGHTED.
std::vector<int> read_weights(Arg<const int*> weights, Size count) {
  if (is(weights.value, abi.weights_empty) && count > 0)
    fail(ErrorClass::arg, "{} is MPI_WEIGHTS_EMPTY, but there are {} edges", weights.name, count);
  std::vector<int> read(count, 1);
  if (!is(weights.value, abi.unweighted)) copy_truncated(decode::array(weights, count), read);
  return read;
}

void write_weights(const DistributedGraph& graph, std::span<const int> weights, Arg<int*> output,
                   Size capacity) {
  if (!graph.is_weighted || is(output.value, abi.unweighted) || is(output.value, abi.weights_empty)) return;
  copy_truncated(weights, decode::array(output, std::min(capacity, std::ssize(weights))));
}

}  // namespace

void topo_test(State&, CommObject& comm, int& status) {
  const Topology* topology = comm.engine->topology.get();
  if (!topology)
    status = abi.undefined;
  else if (topology->kind == Topology::Kind::cartesian)
    status = abi.cart;
  else
    status = topology->kind == Topology::Kind::graph ? abi.graph : abi.dist_graph;
}

void dims_create(State&, int points, int ndims, Arg<int*> dims) {
  balance_dimensions(points, decode::array(dims, dimension_count(ndims)));
}

void cart_create(State&, CommObject& comm, int ndims, Arg<const int*> dims, Arg<const int*> periods, bool,
                 Out<CommObject> made) {
  made = comm.child(create_grid(comm.intra(), read_axes(ndims, dims, periods)));
}

void cart_map(State&, CommObject& comm, int ndims, Arg<const int*> dims, Arg<const int*> periods, int& rank) {
  const int points = checked_grid_size(read_axes(ndims, dims, periods), comm.intra().size());
  rank = comm.engine->rank < points ? comm.engine->rank : abi.undefined;
}

void cartdim_get(State&, CommObject& comm, int& ndims) { ndims = narrow<int>(grid_of(comm).axes.size()); }

void cart_coords(State&, CommObject& comm, int rank, int maxdims, Arg<int*> coords) {
  const Grid& grid = grid_of(comm);
  if (rank < 0 || rank >= comm.engine->size())
    decode::reject_rank(*comm.engine, "rank", rank, ErrorClass::rank);
  copy_truncated(grid.coordinates_of(rank), output_for_axes(grid, maxdims, coords));
}

void cart_get(State& state, CommObject& comm, int maxdims, Arg<int*> dims, Arg<int*> periods,
              Arg<int*> coords) {
  const Grid& grid = grid_of(comm);
  const std::span<int> lengths = output_for_axes(grid, maxdims, dims);
  const std::span<int> periodic = output_for_axes(grid, maxdims, periods);
  for (std::size_t i = 0; i < grid.axes.size(); ++i) {
    lengths[i] = grid.axes[i].length;
    periodic[i] = grid.axes[i].is_periodic;
  }
  cart_coords(state, comm, comm.engine->rank, maxdims, coords);
}

void cart_rank(State&, CommObject& comm, Arg<const int*> coords, int& rank) {
  const Grid& grid = grid_of(comm);
  rank = grid.rank_at(decode::array(coords, std::ssize(grid.axes)));
}

void cart_shift(State&, CommObject& comm, int direction, int steps, int& source, int& destination) {
  const Grid& grid = grid_of(comm);
  if (direction < 0 || direction >= std::ssize(grid.axes))
    fail(ErrorClass::arg, "direction is {}, but the grid has {} dimensions", direction, grid.axes.size());
  const auto neighbour = [&](Size distance) {
    const int rank = grid.neighbour(comm.engine->rank, direction, distance);
    return rank == no_process ? abi.proc_null : rank;
  };
  source = neighbour(-Size{steps});
  destination = neighbour(steps);
}

void cart_sub(State&, CommObject& comm, Arg<const int*> remain_dims, Out<CommObject> made) {
  const std::span<const int> kept = decode::array(remain_dims, std::ssize(grid_of(comm).axes));
  made = comm.child(create_subgrid(*comm.engine, {kept.begin(), kept.end()}));
}

void graph_create(State&, CommObject& comm, int, std::span<const int> ends, Arg<const int*> edges, bool,
                  Out<CommObject> made) {
  made = comm.child(create_graph(comm.intra(), ends, edges.value));
}

void graph_map(State&, CommObject& comm, int nodes, std::span<const int> ends, Arg<const int*> edges,
               int& rank) {
  check_graph(ends, edges.value, comm.intra().size());
  rank = comm.engine->rank < nodes ? comm.engine->rank : abi.undefined;
}

void graphdims_get(State&, CommObject& comm, int& nodes, int& edges) {
  nodes = narrow<int>(graph_of(comm).ends.size());
  edges = narrow<int>(graph_of(comm).edges.size());
}

void graph_get(State&, CommObject& comm, int, int, std::span<int> ends, std::span<int> edges) {
  copy_truncated(graph_of(comm).ends, ends);
  copy_truncated(graph_of(comm).edges, edges);
}

void graph_neighbors_count(State&, CommObject& comm, int rank, int& count) {
  count = narrow<int>(graph_of(comm).neighbours_of(rank).size());
}

void graph_neighbors(State&, CommObject& comm, int rank, int, std::span<int> neighbours) {
  copy_truncated(graph_of(comm).neighbours_of(rank), neighbours);
}

void dist_graph_create(State&, CommObject& comm, int, std::span<const int> sources,
                       std::span<const int> degrees, Arg<const int*> destinations, Arg<const int*> weights,
                       const Info& info, bool, Out<CommObject> made) {
  Size count = 0;
  for (const int degree : degrees) count += decode::natural({degree, "a degree"}, ErrorClass::arg);
  const std::span<const int> ends = decode::array(destinations, narrow<int>(count));
  const std::vector<int> costs = read_weights(weights, count);
  std::vector<Edge> edges;
  for (std::size_t node = 0; node < sources.size(); ++node)
    for (int i = 0; i < degrees[node]; ++i)
      edges.push_back({sources[node], ends[edges.size()], costs[edges.size()]});
  made = comm.child(create_distributed_graph(comm.intra(), edges, !is(weights.value, abi.unweighted)), info);
}

void dist_graph_create_adjacent(State&, CommObject& comm, int, std::span<const int> sources,
                                Arg<const int*> source_weights, int, std::span<const int> destinations,
                                Arg<const int*> destination_weights, const Info& info, bool,
                                Out<CommObject> made) {
  const int rank = comm.engine->rank;
  std::vector<Edge> incoming, outgoing;
  for (const int weight : read_weights(source_weights, std::ssize(sources)))
    incoming.push_back({sources[incoming.size()], rank, weight});
  for (const int weight : read_weights(destination_weights, std::ssize(destinations)))
    outgoing.push_back({rank, destinations[outgoing.size()], weight});
  const bool is_weighted =
      !is(source_weights.value, abi.unweighted) && !is(destination_weights.value, abi.unweighted);
  made = comm.child(create_adjacent_graph(comm.intra(), incoming, outgoing, is_weighted), info);
}

void dist_graph_neighbors_count(State&, CommObject& comm, int& indegree, int& outdegree, int& weighted) {
  const DistributedGraph& graph = distributed_graph_of(comm);
  indegree = narrow<int>(graph.sources.size());
  outdegree = narrow<int>(graph.destinations.size());
  weighted = graph.is_weighted;
}

void dist_graph_neighbors(State&, CommObject& comm, int, std::span<int> sources, Arg<int*> source_weights,
                          int, std::span<int> destinations, Arg<int*> destination_weights) {
  const DistributedGraph& graph = distributed_graph_of(comm);
  copy_truncated(graph.sources, sources);
  copy_truncated(graph.destinations, destinations);
  write_weights(graph, graph.source_weights, source_weights, std::ssize(sources));
  write_weights(graph, graph.destination_weights, destination_weights, std::ssize(destinations));
}

}  // namespace weft::api::calls
