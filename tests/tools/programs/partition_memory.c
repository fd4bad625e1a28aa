/* A partitioned receive whose staging buffer cannot be allocated. Its request must fail, and MPI stay usable.
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank, error_class, data[3] = {0};
  MPI_Datatype triple, stacked;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Type_contiguous(3, MPI_INT, &triple);
  MPI_Type_create_resized(triple, 0, 0, &stacked);
  MPI_Type_commit(&stacked);
  if (rank == 0) {
    MPI_Precv_init(data, 1, (MPI_Count)1 << 56, stacked, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
  }
  MPI_Barrier(MPI_COMM_WORLD); /* so that the allocation happens in progress, and not in MPI_Start */
  if (rank == 1) MPI_Psend_init(data, 1, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  if (MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS) return 1;
  if (rank == 0) {
    MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &error_class);
    puts(error_class == MPI_ERR_NO_MEM ? "ok" : "wrong class");
  }
  MPI_Request_free(&request);
  return MPI_Finalize();
}
