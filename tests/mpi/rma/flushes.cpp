// ranks: 2 3
// Flushes and gets in passive epochs, while the target moves between waiting in MPI and staying out of it.
#include <chrono>
#include <random>

#include "../progress/computing.hpp"
#include "common.hpp"

using test::rank;

namespace {

void compute_for(std::chrono::microseconds length) {
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) {
  }
}

// Random writes to the next rank, each group flushed and read back. A get must leave its buffer alone once it
// is complete, although its target may still answer it.
void run_program(Kind kind, int count, unsigned seed) {
  const Exposed<long> window(kind, count);
  const int target = next_rank();
  std::mt19937 random(seed * 100 + rank);
  std::vector<long> operand(count), fetched(count, -1), earlier(count, -1);
  long expected = 0;
  MPI_Win_lock_all(0, window.win);
  for (int round = 0; round < 150; ++round) {
    const bool puts = random() % 4 == 0;
    for (int writes = !puts && random() % 4 == 0 ? 3 : 1; writes > 0; --writes) {
      operand.assign(count, round);
      if (puts)
        MPI_Put(operand.data(), count, MPI_LONG, target, window.at(target), count, MPI_LONG, window.win);
      else
        MPI_Accumulate(operand.data(), count, MPI_LONG, target, window.at(target), count, MPI_LONG, MPI_SUM,
                       window.win);
      expected = (puts ? 0 : expected) + round;
      if (writes > 1 || random() % 4 == 0) MPI_Win_flush_local(target, window.win);
    }
    for (int found = 0, polls = static_cast<int>(random() % 3) * 20; polls > 0; --polls)
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    random() % 2 ? MPI_Win_flush(target, window.win) : MPI_Win_flush_all(window.win);

    MPI_Get(fetched.data(), count, MPI_LONG, target, window.at(target), count, MPI_LONG, window.win);
    MPI_Win_flush_local(target, window.win);
    CHECK(fetched == std::vector<long>(count, expected));
    CHECK(earlier == std::vector<long>(count, -1));
    fetched.assign(count, -1);
    fetched.swap(earlier);
    if (random() % 4 == 0) compute_for(std::chrono::microseconds(random() % 60));
  }
  MPI_Win_unlock_all(window.win);
}

}  // namespace

TEST(a_flush_completes_any_number_of_writes) {
  unsigned seed = 0;
  for (const Kind kind : {Kind::create, Kind::dynamic})
    for (const int count : {1, 300, 20'000}) run_program(kind, count, ++seed);
}

TEST(gets_go_on_when_their_target_stops_waiting) {
  prepare_to_compute();
  const Exposed<long> window(Kind::create, 100);
  for (int i = 0; i < 100; ++i) window.data[i] = 1000 * rank + i;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock_all(0, window.win);
  const auto get_from_rank_0 = [&](int count) {
    for (int i = 0; i < count && rank != 0; ++i) {
      long value = -1;
      MPI_Get(&value, 1, MPI_LONG, 0, i, 1, MPI_LONG, window.win);
      MPI_Win_flush(0, window.win);
      CHECK_EQ(value, i);
    }
  };
  for (int round = 0; round < 10; ++round) {
    get_from_rank_0(10);
    MPI_Barrier(MPI_COMM_WORLD);
    get_from_rank_0(100);
    complete_while_computing(0, {});
  }
  MPI_Win_unlock_all(window.win);
}

TEST(a_flush_reports_the_range_error_of_a_single_write) {
  const Exposed<long> window(Kind::dynamic, 3);
  const int target = next_rank();
  const long one = 1;
  MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
  MPI_Win_lock_all(0, window.win);
  for (int round = 0; round < 12; ++round) {
    const bool is_outside = round % 3 == 2;
    MPI_Accumulate(&one, 1, MPI_LONG, target, window.at(target, is_outside ? 3 : 0), 1, MPI_LONG, MPI_SUM,
                   window.win);
    int error_class = MPI_SUCCESS;
    MPI_Error_class(MPI_Win_flush(target, window.win), &error_class);
    CHECK_EQ(error_class, is_outside ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
  }
  MPI_Win_unlock_all(window.win);
  CHECK_EQ(window.settled(), 8);
}

TEST(a_window_can_be_used_as_soon_as_it_is_made) {
  for (long round = 1; round <= 50; ++round) {
    long sum = 0;
    MPI_Win win = MPI_WIN_NULL;
    MPI_Win_create(&sum, rank == round % test::size ? sizeof sum : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    const int target = static_cast<int>(round % test::size);
    long value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Get(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win);
    MPI_Win_flush(target, win);
    value += round;
    MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win);
    MPI_Win_unlock(target, win);
    MPI_Win_free(&win);
    CHECK_EQ(sum, rank == target ? round * test::size : 0);
  }
}
