/* Prints what a program can learn of GPU support, in the ways that its ABI has. */
#include <mpi.h>
#include <stdio.h>

#ifndef MPIX_GPU_SUPPORT_CUDA
#include <mpi-ext.h>
#endif

static void print_kinds(const char* object, MPI_Info info) {
  char kinds[256] = "";
  int length = sizeof kinds, found;
  MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &found);
  MPI_Info_free(&info);
  printf("%s %s\n", object, kinds);
}

int main(void) {
  MPI_Init(NULL, NULL);
  printf("MPIX_Query_cuda_support %d\n", MPIX_Query_cuda_support());
#ifdef MPIX_GPU_SUPPORT_CUDA
  int cuda, hip, ze;
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda);
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_ZE, &ze);
  printf("MPIX_GPU_query_support %d %d %d\n", cuda, hip, ze);
  printf("others %d %d\n", MPIX_Query_hip_support(), MPIX_Query_ze_support());
#else
  printf("mpi-ext.h %d %d %d\n", OMPI_HAVE_MPI_EXT_CUDA, MPIX_CUDA_AWARE_SUPPORT, MPIX_ROCM_AWARE_SUPPORT);
#endif
#ifdef OPEN_MPI
  printf("others %d\n", MPIX_Query_rocm_support());
#endif

  MPI_Info info;
  MPI_Comm_get_info(MPI_COMM_WORLD, &info);
  print_kinds("communicator", info);
  MPI_Win win;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_get_info(win, &info);
  print_kinds("window", info);
  MPI_Win_free(&win);
  MPI_Session session;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Session_get_info(session, &info);
  print_kinds("session", info);
  MPI_Session_finalize(&session);
  return MPI_Finalize();
}
