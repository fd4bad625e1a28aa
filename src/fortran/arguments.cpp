#include "fortran/arguments.hpp"

// MPI_F_sync_reg does nothing, but the caller's compiler must assume that it changes the buffer.
#pragma GCC visibility push(default)
extern "C" {
void pmpi_f_sync_reg_(void*) {}
WEFT_ALIAS(mpi_f_sync_reg_, pmpi_f_sync_reg_)
WEFT_ALIAS(mpi_f_sync_reg__, pmpi_f_sync_reg_)
WEFT_ALIAS(mpi_f_sync_reg_f08_, pmpi_f_sync_reg_)
WEFT_ALIAS(pmpi_f_sync_reg_f08_, pmpi_f_sync_reg_)
WEFT_ALIAS(mpi_f_sync_reg_f08ts_, pmpi_f_sync_reg_)
WEFT_ALIAS(pmpi_f_sync_reg_f08ts_, pmpi_f_sync_reg_)
}
#pragma GCC visibility pop

namespace weft::fortran {

void count_from_one(int code, int* indices, const int* count) {
  int error_class = code;
  if (code != MPI_SUCCESS) PMPI_Error_class(code, &error_class);
  if (count && error_class != MPI_SUCCESS && error_class != MPI_ERR_IN_STATUS) return;
  for (int i = 0; i < (count ? *count : 1); ++i)
    if (indices[i] != MPI_UNDEFINED) ++indices[i];
}

int neighbor_count(int fortran_comm, Neighbors side) {
  const auto comm = widen<MPI_Comm>(fortran_comm);
  int topology = MPI_UNDEFINED, count = 0, other = 0, is_weighted = 0;
  if (comm != MPI_COMM_NULL) PMPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) {
    PMPI_Cartdim_get(comm, &count);
    return 2 * count;
  }
  if (topology == MPI_GRAPH) {
    PMPI_Comm_rank(comm, &other);
    PMPI_Graph_neighbors_count(comm, other, &count);
    return count;
  }
  if (topology == MPI_DIST_GRAPH) PMPI_Dist_graph_neighbors_count(comm, &count, &other, &is_weighted);
  return side == Neighbors::receive ? count : other;
}

int peer_count(int fortran_comm, void* buffer) {
  const auto comm = widen<MPI_Comm>(fortran_comm);
  int is_inter = 0, count = 0;
  if (comm == MPI_COMM_NULL || as_buffer(buffer) == MPI_IN_PLACE) return 0;
  if (PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS) return 0;
  (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
  return count;
}

int at_root(int count, int root, int fortran_comm) {
  const auto comm = widen<MPI_Comm>(fortran_comm);
  int rank = 0;
  return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root ? count : 0;
}

}  // namespace weft::fortran
