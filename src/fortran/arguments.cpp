#include "fortran/arguments.hpp"

// The common blocks of spec/fortran/sentinels.in, under MPICH's names. A program's own override these.
#pragma GCC visibility push(default)
extern "C" {
struct SingleSentinels {
  int bottom, in_place, status_ignore[MPI_F_STATUS_SIZE];
};
struct ArraySentinels {
  int statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore;
};
alignas(64) SingleSentinels mpipriv1_;
alignas(64) ArraySentinels mpipriv2_;
alignas(64) char mpiprivc_[2];  // MPI_ARGVS_NULL and MPI_ARGV_NULL
alignas(64) int mpifcmb5_;      // MPI_UNWEIGHTED
alignas(64) int mpifcmb9_;      // MPI_WEIGHTS_EMPTY
alignas(64) int mpifcmba_;      // MPI_BUFFER_AUTOMATIC

// MPICH's mpi_f08 has its own variables for the same special addresses.
#ifdef MPI_ABI_VERSION
#define WEFT_OR_MPICH_F08(address, name) false
#else
#define WEFT_OR_MPICH_F08(address, name) (static_cast<const void*>(address) == &name)
int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
alignas(16) MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
char __mpi_f08_link_constants_MOD_mpi_argv_null, __mpi_f08_link_constants_MOD_mpi_argvs_null;
int __mpi_f08_link_constants_MOD_mpi_buffer_automatic, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
int __mpi_f08_link_constants_MOD_mpi_unweighted, __mpi_f08_link_constants_MOD_mpi_weights_empty;

// For C code that is handed a Fortran status. These override the definitions in the C library, which is
// loaded later.
MPI_Fint* const MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
MPI_Fint* const MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
MPI_F08_status* const MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status* const MPI_F08_STATUSES_IGNORE = &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
#endif

// MPI_F_sync_reg does nothing, but the caller's compiler must assume that it changes the buffer.
void pmpi_f_sync_reg_(void*) {}
WEFT_ALIAS(mpi_f_sync_reg_, pmpi_f_sync_reg_)
WEFT_ALIAS(mpi_f_sync_reg__, pmpi_f_sync_reg_)
WEFT_ALIAS(mpi_f_sync_reg_f08ts_, pmpi_f_sync_reg_)
WEFT_ALIAS(pmpi_f_sync_reg_f08ts_, pmpi_f_sync_reg_)
}
#pragma GCC visibility pop

namespace weft::fortran {

void* as_buffer(void* address) {
  if (address == &mpipriv1_.bottom || WEFT_OR_MPICH_F08(address, MPIR_F08_MPI_BOTTOM)) return MPI_BOTTOM;
  if (address == &mpipriv1_.in_place || WEFT_OR_MPICH_F08(address, MPIR_F08_MPI_IN_PLACE))
    return MPI_IN_PLACE;
  if (address == &mpifcmba_ || WEFT_OR_MPICH_F08(address, __mpi_f08_link_constants_MOD_mpi_buffer_automatic))
    return MPI_BUFFER_AUTOMATIC;
  return address;
}

// Accepts both MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE, which programs mix up because they are equal in C.
MPI_Status* as_status(int* status) {
  const bool is_ignored = status == mpipriv1_.status_ignore || status == mpipriv2_.statuses_ignore ||
                          WEFT_OR_MPICH_F08(status, MPIR_F08_MPI_STATUS_IGNORE_OBJ) ||
                          WEFT_OR_MPICH_F08(status, MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
  return is_ignored ? MPI_STATUS_IGNORE : reinterpret_cast<MPI_Status*>(status);
}

int* as_weights(int* weights) {
  if (weights == &mpifcmb5_ || WEFT_OR_MPICH_F08(weights, __mpi_f08_link_constants_MOD_mpi_unweighted))
    return MPI_UNWEIGHTED;
  if (weights == &mpifcmb9_ || WEFT_OR_MPICH_F08(weights, __mpi_f08_link_constants_MOD_mpi_weights_empty))
    return MPI_WEIGHTS_EMPTY;
  return weights;
}

int* as_errcodes(int* codes) {
  const bool is_ignored = codes == &mpipriv2_.errcodes_ignore ||
                          WEFT_OR_MPICH_F08(codes, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore);
  return is_ignored ? MPI_ERRCODES_IGNORE : codes;
}

bool is_no_arguments(const char* strings) {
  return strings == &mpiprivc_[0] || strings == &mpiprivc_[1] ||
         WEFT_OR_MPICH_F08(strings, __mpi_f08_link_constants_MOD_mpi_argv_null) ||
         WEFT_OR_MPICH_F08(strings, __mpi_f08_link_constants_MOD_mpi_argvs_null);
}

void translate_automatic_buffer(void* pointer) {
  void*& address = *static_cast<void**>(pointer);
  if (address == MPI_BUFFER_AUTOMATIC) address = &mpifcmba_;
}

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
