// Exchanges that are long enough for the fragments to grow, and for a receiver to bypass its caches.
// ranks: 2
#include <numeric>
#include <vector>

#include "mpi/harness.hpp"

namespace {

using test::rank;

// Each rank sends `count` ints that lie `send_step` apart, and receives as many `receive_step` apart.
void exchange(int count, int send_step, int receive_step) {
  const int partner = rank ^ 1;
  std::vector<int> out(std::size_t(count) * send_step), in(std::size_t(count) * receive_step, -1);
  std::iota(out.begin(), out.end(), rank);
  MPI_Datatype leaving, arriving;
  MPI_Type_vector(count, 1, send_step, MPI_INT, &leaving);
  MPI_Type_vector(count, 1, receive_step, MPI_INT, &arriving);
  MPI_Type_commit(&leaving);
  MPI_Type_commit(&arriving);
  MPI_Sendrecv(out.data(), 1, leaving, partner, 0, in.data(), 1, arriving, partner, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Type_free(&leaving);
  MPI_Type_free(&arriving);
  for (int i = 0; i < count * receive_step; ++i)
    CHECK(in[i] == (i % receive_step == 0 ? partner + i / receive_step * send_step : -1));
}

TEST(packed_fragments_of_every_size) {
  for (const int count : {1001, 10001, 40001, 70001, 100001, 300001})
    for (const int receive_step : {1, 2}) exchange(count, 3, receive_step);
}

TEST(a_message_that_overfills_the_caches) {
  exchange((4 << 20) + 3, 1, 1);
  exchange(100001, 1, 1);
}

}  // namespace
