// One-sided calls on windows in GPU memory, from origin buffers on a GPU and on the host.
#include <cstring>
#include <numeric>
#include <vector>

#include "cuda/support.hpp"

using namespace test;

namespace {

using Numbers = std::vector<long>;

constexpr int most = 40000;  // numbers in a window

Bytes bytes_of(const Numbers& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(long)};
}

long number_in(const Memory& memory) {
  long number = 0;
  std::memcpy(&number, memory.contents().data(), sizeof number);
  return number;
}

Numbers sequence(int count, long first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// A window of zeros, in an epoch of MPI_Win_lock_all.
struct Window {
  explicit Window(bool dynamic) : is_dynamic(dynamic), starts(size) {
    MPI_Aint start = 0;
    if (is_dynamic) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
      MPI_Win_attach(win, memory.data, memory.length);
      MPI_Get_address(memory.data, &start);
    } else {
      MPI_Win_create(memory.data, memory.length, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    MPI_Allgather(&start, 1, MPI_AINT, starts.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
  }
  Window(const Window&) = delete;
  ~Window() {
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_dynamic) MPI_Win_detach(win, memory.data);
    MPI_Win_free(&win);
  }

  // Collective. This rank's memory after all accesses so far.
  Bytes settled(int count) const {
    MPI_Win_flush_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    Bytes contents = load(memory.data, count * sizeof(long));
    MPI_Barrier(MPI_COMM_WORLD);
    return contents;
  }

  const bool is_dynamic;
  const Memory memory{bytes_of(Numbers(most))};
  std::vector<MPI_Aint> starts;
  MPI_Win win = MPI_WIN_NULL;
};

void for_each_window(const std::function<void(const Window&, Kind origin)>& body) {
  for (const bool is_dynamic : {false, true})
    for (const Kind origin : {Kind::device, Kind::host}) body(Window(is_dynamic), origin);
}

// Each rank is the only origin of its target, which is the next rank or itself.
void for_each_target(const std::function<void(const Window&, Kind origin, int target, int count)>& body) {
  for_each_window([&](const Window& window, Kind origin) {
    for (const int target : {(rank + 1) % size, rank})
      for (const int count : {3, most}) body(window, origin, target, count);
  });
}

}  // namespace

TEST(put_and_get) {
  int seed = 0;
  for_each_target([&](const Window& window, Kind origin, int target, int count) {
    const Bytes sent = pattern(++seed, count * sizeof(long));
    const Memory from(sent, origin), into(sent.size(), origin);
    MPI_Put(from.data, count, MPI_LONG, target, window.starts[target], count, MPI_LONG, window.win);
    CHECK(window.settled(count) == sent);
    MPI_Request request;
    MPI_Rget(into.data, count, MPI_LONG, target, window.starts[target], count, MPI_LONG, window.win,
             &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(into.contents() == sent);
    CHECK(window.settled(count) == sent);
  });
}

TEST(accumulates) {
  for_each_target([](const Window& window, Kind origin, int target, int count) {
    const Memory first(bytes_of(sequence(count, 7)), origin), ones(bytes_of(Numbers(count, 1)), origin);
    const Memory fetched(first.length, origin);
    const MPI_Aint start = window.starts[target];
    MPI_Request request;
    MPI_Accumulate(first.data, count, MPI_LONG, target, start, count, MPI_LONG, MPI_REPLACE, window.win);
    MPI_Win_flush(target, window.win);
    MPI_Raccumulate(ones.data, count, MPI_LONG, target, start, count, MPI_LONG, MPI_SUM, window.win,
                    &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Get_accumulate(ones.data, count, MPI_LONG, fetched.data, count, MPI_LONG, target, start, count,
                       MPI_LONG, MPI_SUM, window.win);
    MPI_Win_flush(target, window.win);
    CHECK(fetched.contents() == bytes_of(sequence(count, 8)));
    MPI_Rget_accumulate(nullptr, 0, MPI_LONG, fetched.data, count, MPI_LONG, target, start, count, MPI_LONG,
                        MPI_NO_OP, window.win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(fetched.contents() == bytes_of(sequence(count, 9)));
    CHECK(window.settled(count) == bytes_of(sequence(count, 9)));
  });
}

TEST(a_strided_accumulate) {
  MPI_Datatype every_other;
  MPI_Type_vector(1000, 1, 2, MPI_LONG, &every_other);
  MPI_Type_commit(&every_other);
  for_each_window([&](const Window& window, Kind origin) {
    const Memory from(bytes_of(sequence(1000, 0)), origin);
    MPI_Accumulate(from.data, 1000, MPI_LONG, 0, window.starts[0], 1, every_other, MPI_SUM, window.win);
    Numbers expected(2000);
    for (int index = 0; rank == 0 && index < 1000; ++index) expected[2 * index] = size * index;
    CHECK(window.settled(2000) == bytes_of(expected));
  });
  MPI_Type_free(&every_other);
}

TEST(all_ranks_draw_different_tickets) {
  constexpr int each = 20;
  for_each_window([](const Window& window, Kind origin) {
    const Memory one(bytes_of({1}), origin), ticket(sizeof(long), origin);
    long total = 0;
    for (int round = 0; round < each; ++round) {
      MPI_Fetch_and_op(one.data, ticket.data, MPI_LONG, 0, window.starts[0], MPI_SUM, window.win);
      MPI_Win_flush(0, window.win);
      total += number_in(ticket);
    }
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(total, each * size * (each * size - 1) / 2);
    CHECK(window.settled(1) == bytes_of({rank == 0 ? each * size : 0}));
  });
}

TEST(one_rank_wins_a_compare_and_swap) {
  for_each_window([](const Window& window, Kind origin) {
    const Memory own(bytes_of({rank + 1}), origin), zero(bytes_of({0}), origin), before(sizeof(long), origin);
    MPI_Compare_and_swap(own.data, zero.data, before.data, MPI_LONG, 0, window.starts[0], window.win);
    const Bytes after = window.settled(1);
    const long seen = number_in(before);
    long winner = seen == 0 ? rank + 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &winner, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(winner, seen == 0 ? rank + 1 : seen);
    CHECK(after == bytes_of({rank == 0 ? winner : 0}));
  });
}
