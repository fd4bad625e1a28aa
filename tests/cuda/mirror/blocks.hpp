// How many blocks a collective's two buffers have on this rank. A buffer that is not significant has none.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <numeric>

namespace mirror::blocks {

struct Blocks {
  MPI_Count sent = 0, received = 0;
};

// All zero for a null communicator.
struct Group {
  explicit Group(MPI_Comm communicator) : comm(communicator) {
    if (!comm || comm == MPI_COMM_NULL) return;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    PMPI_Comm_test_inter(comm, &is_inter);
    peers = size;
    if (is_inter) PMPI_Comm_remote_size(comm, &peers);
  }

  bool is_root(int root) const { return is_inter ? root == MPI_ROOT : root == rank; }
  // Sends to the root, or receives from it.
  bool is_member(int root) const { return root >= 0 && root < peers; }

  const MPI_Comm comm;
  int rank = 0, size = 0, peers = 0, is_inter = 0;
};

inline Blocks bcast(const Group& group, int root) {
  return {group.is_root(root), group.is_member(root) && !group.is_root(root)};
}
inline Blocks gather(const Group& group, int root) {
  return {group.is_member(root), group.is_root(root) ? group.peers : 0};
}
inline Blocks scatter(const Group& group, int root) {
  return {group.is_root(root) ? group.peers : 0, group.is_member(root)};
}
inline Blocks allgather(const Group& group) { return {1, group.peers}; }
inline Blocks alltoall(const Group& group) { return {group.peers, group.peers}; }
inline Blocks reduce(const Group& group, int root) { return {group.is_member(root), group.is_root(root)}; }
inline Blocks allreduce(const Group&) { return {1, 1}; }
inline Blocks exscan(const Group& group, const void* send) {
  return {1, group.rank > 0 || send == MPI_IN_PLACE};
}
inline Blocks reduce_scatter_block(const Group& group, const void* send) {
  return {group.size, send == MPI_IN_PLACE ? group.size : 1};
}

// A block is one element here.
template <class Count>
Blocks reduce_scatter(const Group& group, const void* send, const Count* counts) {
  if (!counts || group.size == 0) return {};
  const MPI_Count total = std::accumulate(counts, counts + group.size, MPI_Count{0});
  return {total, send == MPI_IN_PLACE ? total : counts[group.rank]};
}

inline Blocks neighbor_alltoall(const Group& group) {
  int topology = MPI_UNDEFINED, sources = 0, destinations = 0, is_weighted = 0;
  if (group.size > 0) PMPI_Topo_test(group.comm, &topology);
  if (topology == MPI_CART) {
    int dimensions = 0;
    PMPI_Cartdim_get(group.comm, &dimensions);
    sources = destinations = 2 * dimensions;
  } else if (topology == MPI_GRAPH) {
    PMPI_Graph_neighbors_count(group.comm, group.rank, &sources);
    destinations = sources;
  } else if (topology == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(group.comm, &sources, &destinations, &is_weighted);
  }
  return {destinations, sources};
}
inline Blocks neighbor_allgather(const Group& group) {
  const Blocks all = neighbor_alltoall(group);
  return {all.sent > 0, all.received};
}

}  // namespace mirror::blocks
