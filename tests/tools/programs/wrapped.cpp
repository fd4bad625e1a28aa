// MPI behind a header-only wrapper, as with Boost.MPI. #line gives the wrapper such a library's path.
//
//   wrapped hang|fail
#include <mpi.h>

#include <string_view>

namespace heat {

struct Grid {
  void exchange(int rank, int count);
  template <class T>
  [[gnu::always_inline]] inline T receive(int from, int count);
  volatile int steps = 0;
};

#line 100 "/opt/include/boost/mpi/communicator.hpp"
template <class T>
inline T Grid::receive(int from, int count) {
  T value{};
  MPI_Recv(&value, count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return value;
}
#line 200 "wrapped.cpp"
[[gnu::noinline]] void Grid::exchange(int rank, int count) {
  if (rank == 0) steps = receive<int>(1, count);
  if (rank != 0) steps = receive<int>(0, 1) + 1;
}

}  // namespace heat

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  heat::Grid().exchange(rank, std::string_view(argv[1]) == "fail" ? -2000000000 : 1);
  return MPI_Finalize();
}
