// The bodies of the calls for Cartesian and graph topologies.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void topo_test(State&, CommObject& comm, int& status);
void dims_create(State&, int points, int ndims, Arg<int*> dims);

void cart_create(State&, CommObject& comm, int ndims, Arg<const int*> dims, Arg<const int*> periods,
                 bool reorder, Out<CommObject> made);
void cart_map(State&, CommObject& comm, int ndims, Arg<const int*> dims, Arg<const int*> periods, int& rank);
void cartdim_get(State&, CommObject& comm, int& ndims);
void cart_get(State&, CommObject& comm, int maxdims, Arg<int*> dims, Arg<int*> periods, Arg<int*> coords);
void cart_rank(State&, CommObject& comm, Arg<const int*> coords, int& rank);
void cart_coords(State&, CommObject& comm, int rank, int maxdims, Arg<int*> coords);
void cart_shift(State&, CommObject& comm, int direction, int steps, int& source, int& destination);
void cart_sub(State&, CommObject& comm, Arg<const int*> remain_dims, Out<CommObject> made);

void graph_create(State&, CommObject& comm, int, std::span<const int> ends, Arg<const int*> edges,
                  bool reorder, Out<CommObject> made);
void graph_map(State&, CommObject& comm, int nodes, std::span<const int> ends, Arg<const int*> edges,
               int& rank);
void graphdims_get(State&, CommObject& comm, int& nodes, int& edges);
void graph_get(State&, CommObject& comm, int, int, std::span<int> ends, std::span<int> edges);
void graph_neighbors_count(State&, CommObject& comm, int rank, int& count);
void graph_neighbors(State&, CommObject& comm, int rank, int, std::span<int> neighbours);

void dist_graph_create(State&, CommObject& comm, int, std::span<const int> sources,
                       std::span<const int> degrees, Arg<const int*> destinations, Arg<const int*> weights,
                       const Info& info, bool reorder, Out<CommObject> made);
void dist_graph_create_adjacent(State&, CommObject& comm, int, std::span<const int> sources,
                                Arg<const int*> source_weights, int, std::span<const int> destinations,
                                Arg<const int*> destination_weights, const Info& info, bool reorder,
                                Out<CommObject> made);
void dist_graph_neighbors_count(State&, CommObject& comm, int& indegree, int& outdegree, int& weighted);
void dist_graph_neighbors(State&, CommObject& comm, int, std::span<int> sources, Arg<int*> source_weights,
                          int, std::span<int> destinations, Arg<int*> destination_weights);

}  // namespace weft::api::calls
