// The collectives that only move data. Ranks describe the same data with different types.
// ranks: 1 2 7
#include <random>

#include "common.hpp"

namespace {

const std::initializer_list<int> block_sizes = {0, 1, 14, 700, 17000};

template <class T>
int layout_of(const T& trial) {
  return trial.rank + trial.number;
}

}  // namespace

TEST(barrier_holds_everyone_until_the_last_has_come) {
  for (int round = 0; round < 24; ++round) {
    const int last = round % test::size;
    MPI_Request request = MPI_REQUEST_NULL;
    if (round % 3 == 2) MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    const auto enter = [&] { round % 3 == 2 ? MPI_Start(&request) : MPI_Ibarrier(MPI_COMM_WORLD, &request); };
    int is_done = 0;
    if (test::rank != last) {
      enter();
      for (int i = 0; i < 20; ++i) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
      CHECK(!is_done);
      MPI_Send(nullptr, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
    } else {
      for (int i = 1; i < test::size; ++i)
        MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      enter();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (round % 3 == 2) MPI_Request_free(&request);

    // A rank that left early would get its message to the last one before that has entered.
    if (test::rank == last) {
      for (int i = 0; i < 20; ++i) MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &is_done, MPI_STATUS_IGNORE);
      CHECK(!is_done);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (test::rank != last) MPI_Send(nullptr, 0, MPI_INT, last, 1, MPI_COMM_WORLD);
    for (int i = 1; test::rank == last && i < test::size; ++i)
      MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

TEST(broadcast) {
  on_all_communicators({0, 1, 14, 15, 700, 50001}, [](const auto& trial) {
    const Root root(trial);
    Array data(trial.count, layout_of(trial));
    if (root.is_here) data.fill(0, trial.count, trial.number);
    CALL(trial, Bcast, Ibcast, data.base(), trial.count, data.type, root.argument);
    if (root.is_member) CHECK(data.holds(0, trial.count, trial.number));
  });
}

TEST(gather_and_scatter) {
  on_all_communicators(block_sizes, [](const auto& trial) {
    const Root root(trial);
    const int count = trial.count;
    const bool in_place = trial.is_in_place() && root.is_here;
    Array own(count, layout_of(trial)), back(count, trial.number);
    Array all(root.is_here ? count * trial.peers : 0, trial.number / 2);
    own.fill(0, count, stamp(trial.rank));
    if (in_place) all.fill(trial.rank * count, count, stamp(trial.rank));
    CALL(trial, Gather, Igather, in_place ? MPI_IN_PLACE : own.base(), count, own.type, all.base(), count,
         all.type, root.argument);
    for (int from = 0; root.is_here && from < trial.peers; ++from)
      CHECK(all.holds(from * count, count, stamp(from)));
    CALL(trial, Scatter, Iscatter, all.base(), count, all.type, in_place ? MPI_IN_PLACE : back.base(), count,
         back.type, root.argument);
    if (root.is_member && !in_place) CHECK(back.holds(0, count, stamp(trial.rank)));
  });
}

TEST(gatherv_and_scatterv) {
  on_all_communicators(block_sizes, []<class T>(const T& trial) {
    const Root root(trial);
    const Layout<T> blocks(trial.peers, [&](int rank) { return uneven(trial.count, rank + trial.number); });
    const int count = uneven(trial.count, trial.rank + trial.number);
    const bool in_place = trial.is_in_place() && root.is_here;
    Array own(count, layout_of(trial)), back(count, trial.number);
    Array all(root.is_here ? blocks.length : 0, trial.number / 2);
    own.fill(0, count, stamp(trial.rank));
    if (in_place) all.fill(blocks.first(trial.rank), count, stamp(trial.rank));
    const auto* counts = root.is_here ? blocks.counts.data() : nullptr;
    const auto* places = root.is_here ? blocks.displacements.data() : nullptr;
    CALL(trial, Gatherv, Igatherv, in_place ? MPI_IN_PLACE : own.base(), count, own.type, all.base(), counts,
         places, all.type, root.argument);
    for (int from = 0; root.is_here && from < trial.peers; ++from)
      CHECK(all.holds(blocks.first(from), blocks.count(from), stamp(from)));
    CALL(trial, Scatterv, Iscatterv, all.base(), counts, places, all.type,
         in_place ? MPI_IN_PLACE : back.base(), count, back.type, root.argument);
    if (root.is_member && !in_place) CHECK(back.holds(0, count, stamp(trial.rank)));
  });
}

TEST(allgather) {
  on_all_communicators(block_sizes, [](const auto& trial) {
    const int count = trial.count;
    Array own(count, layout_of(trial)), all(count * trial.peers, layout_of(trial) / 2);
    own.fill(0, count, stamp(trial.rank));
    if (trial.is_in_place()) all.fill(trial.rank * count, count, stamp(trial.rank));
    CALL(trial, Allgather, Iallgather, trial.is_in_place() ? MPI_IN_PLACE : own.base(), count, own.type,
         all.base(), count, all.type);
    for (int from = 0; from < trial.peers; ++from) CHECK(all.holds(from * count, count, stamp(from)));
  });
}

TEST(allgatherv) {
  on_all_communicators(block_sizes, []<class T>(const T& trial) {
    const Layout<T> blocks(trial.peers, [&](int rank) { return uneven(trial.count, rank + trial.number); });
    const int count = uneven(trial.count, trial.rank + trial.number);
    Array own(count, layout_of(trial)), all(blocks.length, layout_of(trial) / 2);
    own.fill(0, count, stamp(trial.rank));
    if (trial.is_in_place()) all.fill(blocks.first(trial.rank), count, stamp(trial.rank));
    CALL(trial, Allgatherv, Iallgatherv, trial.is_in_place() ? MPI_IN_PLACE : own.base(), count, own.type,
         all.base(), blocks.counts.data(), blocks.displacements.data(), all.type);
    for (int from = 0; from < trial.peers; ++from) {
      CHECK(all.holds(blocks.first(from), blocks.count(from), stamp(from)));
      CHECK(all.holds(blocks.first(from) + blocks.count(from), 1, Array::untouched));
    }
  });
}

TEST(alltoall) {
  on_all_communicators({0, 1, 14, 700, 9000}, [](const auto& trial) {
    const int count = trial.count;
    Array out(count * trial.peers, layout_of(trial)), in(count * trial.peers, layout_of(trial) / 2);
    for (int to = 0; to < trial.peers; ++to)
      (trial.is_in_place() ? in : out).fill(to * count, count, stamp(trial.rank, to));
    CALL(trial, Alltoall, Ialltoall, trial.is_in_place() ? MPI_IN_PLACE : out.base(), count, out.type,
         in.base(), count, in.type);
    for (int from = 0; from < trial.peers; ++from)
      CHECK(in.holds(from * count, count, stamp(from, trial.rank)));
  });
}

template <class T>
void try_listed_alltoall(const T& trial, bool has_type_list) {
  // In place, a pair of ranks must swap equal amounts.
  const auto between = [&](int from, int to) {
    return uneven(trial.count, from * (trial.is_in_place() ? 1 : 2) + to);
  };
  Layout<T> sent(trial.peers, [&](int to) { return between(trial.rank, to); });
  Layout<T> got(trial.peers, [&](int from) { return between(from, trial.rank); });
  Array out(sent.length, layout_of(trial)), in(got.length, layout_of(trial) / 2);
  for (int to = 0; to < trial.peers; ++to)
    (trial.is_in_place() ? in : out).fill(sent.first(to), sent.count(to), stamp(trial.rank, to));
  const void* source = trial.is_in_place() ? MPI_IN_PLACE : out.base();
  if (has_type_list) {
    const std::vector<MPI_Datatype> out_types(trial.peers, out.type), in_types(trial.peers, in.type);
    auto out_places = sent.displacements, in_places = got.displacements;
    for (auto& place : out_places) place *= out.byte_stride();
    for (auto& place : in_places) place *= in.byte_stride();
    CALL(trial, Alltoallw, Ialltoallw, source, sent.counts.data(), out_places.data(), out_types.data(),
         in.base(), got.counts.data(), in_places.data(), in_types.data());
  } else {
    CALL(trial, Alltoallv, Ialltoallv, source, sent.counts.data(), sent.displacements.data(), out.type,
         in.base(), got.counts.data(), got.displacements.data(), in.type);
  }
  for (int from = 0; from < trial.peers; ++from) {
    CHECK(in.holds(got.first(from), got.count(from), stamp(from, trial.rank)));
    CHECK(in.holds(got.first(from) + got.count(from), 1, Array::untouched));
  }
}

TEST(alltoallv) {
  on_all_communicators({0, 3, 700, 9000}, [](const auto& trial) { try_listed_alltoall(trial, false); });
}

TEST(alltoallw) {
  on_all_communicators({3, 9000}, [](const auto& trial) { try_listed_alltoall(trial, true); });
}

TEST(bottom_with_addresses_in_the_type) {
  int first = test::rank == 0 ? 7 : 0;
  std::vector<double> second(40000, test::rank == 0 ? 2.5 : 0);
  const int lengths[] = {1, 40000};
  const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE};
  MPI_Aint addresses[2];
  MPI_Get_address(&first, &addresses[0]);
  MPI_Get_address(second.data(), &addresses[1]);
  MPI_Datatype both = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths, addresses, types, &both);
  MPI_Type_commit(&both);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibcast(MPI_BOTTOM, 1, both, 0, MPI_COMM_WORLD, &request);
  MPI_Type_free(&both);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(first == 7 && second.front() == 2.5 && second.back() == 2.5);
}

TEST(persistent_calls_start_in_any_order_and_outlive_their_communicator) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  int values[2] = {};
  MPI_Request requests[2];
  for (int i = 0; i < 2; ++i) MPI_Bcast_init(&values[i], 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[i]);
  MPI_Comm_free(&comm);
  for (int round = 1; round <= 3; ++round) {
    for (int i = 0; i < 2; ++i) values[i] = test::rank == 0 ? 10 * round + i : 0;
    for (int i = 0; i < 2; ++i) MPI_Start(&requests[(i + test::rank) % 2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == 10 * round && values[1] == 10 * round + 1);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(a_root_that_runs_ahead_overwrites_nothing) {
  for (int i = 0; i < 2000; ++i) {
    const int root = i / 100 % test::size;
    int value = test::rank == root ? i : -1;
    MPI_Bcast(&value, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK_EQ(value, i);
  }
}

// Sizes from inline data to a full data buffer, so that the buffers wrap around their ring at every offset.
TEST(ranks_that_run_ahead_with_blocks_of_any_size_overwrite_nothing) {
  constexpr int most = 16000;
  std::mt19937 random(1);
  Array own(most, 0), all(most * test::size, 0);
  std::vector<int> counts(test::size), places(test::size);
  for (int rank = 0; rank < test::size; ++rank) places[rank] = rank * most;
  for (int i = 0; i < 1200; ++i) {
    const int root = i / 200 % test::size, limit = most >> i / 25 % 8;
    for (int& count : counts) count = static_cast<int>(random() % limit);
    const int count = counts[test::rank];
    if (i / 100 % 2 == 0) {
      own.fill(0, count, stamp(test::rank, i));
      MPI_Gatherv(own.base(), count, MPI_INT, all.base(), counts.data(), places.data(), MPI_INT, root,
                  MPI_COMM_WORLD);
      for (int from = 0; test::rank == root && from < test::size; ++from)
        CHECK(all.holds(places[from], counts[from], stamp(from, i)));
    } else {
      for (int to = 0; test::rank == root && to < test::size; ++to)
        all.fill(places[to], counts[to], stamp(to, i));
      MPI_Scatterv(all.base(), counts.data(), places.data(), MPI_INT, own.base(), count, MPI_INT, root,
                   MPI_COMM_WORLD);
      CHECK(own.holds(0, count, stamp(test::rank, i)));
    }
  }
}
