// MPI_Init starts the layer, and MPI_Finalize checks that it has had an effect.
#include "choice.hpp"
#include "requests.hpp"

namespace mirror {
namespace {

int start_layer(int result) {
  if (result != MPI_SUCCESS) return result;
  const char* given = std::getenv("MIRROR_BUFFERS");
  const std::string buffers = given ? given : "both";
  if (buffers != "send" && buffers != "receive" && buffers != "both" && buffers != "odd_ranks")
    fail("MIRROR_BUFFERS must be send, receive, both or odd_ranks");
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const bool takes_part = buffers != "odd_ranks" || rank % 2 == 1;
  choice.sends = takes_part && buffers != "receive";
  choice.receives = takes_part && buffers != "send";
  choice.any_rank_receives = buffers != "send";
  if (takes_part) open_gpu();
  find_shared_request();
  return result;
}

}  // namespace
}  // namespace mirror

int MPI_Init(int* argc, char*** argv) { return mirror::start_layer(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return mirror::start_layer(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize() {
  int has_mirrored = mirror::choice.has_mirrored;
  PMPI_Allreduce(MPI_IN_PLACE, &has_mirrored, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
  if (!has_mirrored) mirror::fail("no rank has mirrored a buffer, so this test has shown nothing");
  return PMPI_Finalize();
}
