// MPI behind a header-only wrapper, as with Boost.MPI. #line gives the wrapper such a library's path.
//
//   wrapped hang|fail|mistyped|correct
#include <mpi.h>

#include <string_view>

namespace heat {

struct Grid {
  void exchange(int rank, int count);
  template <class T>
  [[gnu::always_inline]] inline T receive(int from, int count);
  [[gnu::always_inline]] inline void send(int to, MPI_Datatype type);
  volatile int steps = 0;
};

#line 100 "/opt/include/boost/mpi/communicator.hpp"
template <class T>
inline T Grid::receive(int from, int count) {
  T value{};
  MPI_Recv(&value, count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return value;
}
inline void Grid::send(int to, MPI_Datatype type) {
  static const char bytes[4] = {};
  MPI_Send(bytes, 1, type, to, 0, MPI_COMM_WORLD);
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
  const std::string_view how = argv[1];
  if (how == "mistyped" || how == "correct") {
    if (rank == 0) heat::Grid().exchange(rank, 1);
    if (rank == 1) heat::Grid().send(0, how == "correct" ? MPI_INT : MPI_FLOAT);
    return MPI_Finalize();
  }
  heat::Grid().exchange(rank, how == "fail" ? -2000000000 : 1);
  return MPI_Finalize();
}
