// ranks: 1 2 7
#include <algorithm>
#include <random>

#include "support.hpp"

namespace {

// Seeded alike on every rank.
Ranks random_members(std::mt19937& random) {
  Ranks ranks = world_ranks_where([](int) { return true; });
  std::shuffle(ranks.begin(), ranks.end(), random);
  ranks.resize(random() % (test::size + 1));
  return ranks;
}

bool holds(const Ranks& ranks, int rank) { return std::count(ranks.begin(), ranks.end(), rank) > 0; }

Ranks filtered(Ranks ranks, const Ranks& filter, bool wanted) {
  std::erase_if(ranks, [&](int rank) { return holds(filter, rank) != wanted; });
  return ranks;
}

Ranks joined(Ranks front, const Ranks& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Ranks side(int parity) {
  return world_ranks_where([&](int rank) { return rank % 2 == parity; });
}

MPI_Comm even_against_odd() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, test::rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, test::rank < 2 ? MPI_COMM_WORLD : MPI_COMM_NULL, 1 - test::rank % 2, 5,
                       &inter);
  MPI_Comm_free(&half);
  return inter;
}

}  // namespace

TEST(group_algebra_agrees_with_lists) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const Ranks a = random_members(random);
    const Ranks b = random_members(random);
    MPI_Group left = group_with(a);
    MPI_Group right = group_with(b);
    MPI_Group made = MPI_GROUP_NULL;
    MPI_Group_union(left, right, &made);
    CHECK(members(made) == joined(a, filtered(b, a, false)));
    MPI_Group_intersection(left, right, &made);
    CHECK(members(made) == filtered(a, b, true));
    MPI_Group_difference(left, right, &made);
    CHECK(members(made) == filtered(a, b, false));

    int answer = 0;
    MPI_Group_compare(left, right, &answer);
    const bool similar = std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
    CHECK_EQ(answer, a == b ? MPI_IDENT : similar ? MPI_SIMILAR : MPI_UNEQUAL);
    MPI_Group_rank(left, &answer);
    CHECK_EQ(answer,
             holds(a, test::rank) ? std::find(a.begin(), a.end(), test::rank) - a.begin() : MPI_UNDEFINED);
    CHECK(members(left) == a && members(right) == b);
  }
}

TEST(ranges_select_and_exclude) {
  MPI_Group world = group_of(MPI_COMM_WORLD);
  MPI_Group made = MPI_GROUP_NULL;
  int downwards[][3] = {{test::size - 1, 0, -2}};
  Ranks expected = side((test::size - 1) % 2);
  std::reverse(expected.begin(), expected.end());
  MPI_Group_range_incl(world, 1, downwards, &made);
  CHECK(members(made) == expected);
  MPI_Group_range_excl(world, 1, downwards, &made);
  CHECK(members(made) == side(test::size % 2));
  const int first = 0;
  MPI_Group_excl(world, 1, &first, &made);
  CHECK((made == MPI_GROUP_EMPTY) == (test::size == 1));
  CHECK(members(made) == world_ranks_where([](int rank) { return rank > 0; }));

  const ErrorsReturn errors;
  const int twice[] = {0, 0};
  int standing_still[][3] = {{0, 0, 0}};
  CHECK_ERROR(MPI_Group_incl(world, 2, twice, &made), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Group_excl(world, 1, &test::size, &made), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Group_range_incl(world, 1, standing_still, &made), MPI_ERR_ARG);
  MPI_Group_free(&world);
}

TEST(split_orders_by_key_and_then_by_rank) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    Ranks colours(test::size);
    Ranks keys(test::size);
    for (int& colour : colours) colour = random() % 5 == 0 ? MPI_UNDEFINED : static_cast<int>(random() % 3);
    for (int& key : keys) key = static_cast<int>(random() % 4) - 2;
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, colours[test::rank], keys[test::rank], &part);
    CHECK((part == MPI_COMM_NULL) == (colours[test::rank] == MPI_UNDEFINED));
    Ranks expected = world_ranks_where([&](int rank) { return colours[rank] == colours[test::rank]; });
    std::stable_sort(expected.begin(), expected.end(), [&](int a, int b) { return keys[a] < keys[b]; });
    if (part != MPI_COMM_NULL) expect_reaches(part, expected);
  }
}

TEST(creation_from_random_groups) {
  std::mt19937 random(3);
  for (int round = 0; round < 20; ++round) {
    const Ranks chosen = random_members(random);
    MPI_Group group = group_with(chosen);
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_create(MPI_COMM_WORLD, group, &made);
    CHECK((made != MPI_COMM_NULL) == holds(chosen, test::rank));
    if (made != MPI_COMM_NULL) {
      expect_reaches(made, chosen);
      MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &made);
      expect_reaches(made, chosen);
    }
    MPI_Group_free(&group);
  }
}

TEST(creations_that_look_alike_keep_their_messages_apart) {
  MPI_Group world = group_of(MPI_COMM_WORLD);
  std::vector<MPI_Comm> comms;
  for (int twice = 0; twice < 2; ++twice) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms.emplace_back());
    MPI_Comm_idup(MPI_COMM_WORLD, &comms.emplace_back(), &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comms.emplace_back());
    MPI_Comm_create(MPI_COMM_WORLD, world, &comms.emplace_back());
    MPI_Comm_create_group(MPI_COMM_WORLD, world, 7, &comms.emplace_back());
    MPI_Comm_create_from_group(world, "same", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms.emplace_back());
    if (test::size > 1) comms.push_back(even_against_odd());
  }
  Ranks numbers(comms.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<MPI_Request> sends(comms.size(), MPI_REQUEST_NULL);
  const auto partner = [](MPI_Comm comm) {
    int is_inter = 0;
    MPI_Comm_test_inter(comm, &is_inter);
    return !is_inter ? test::rank : test::rank < 2 ? 0 : MPI_PROC_NULL;
  };
  for (const int i : numbers) MPI_Isend(&numbers[i], 1, MPI_INT, partner(comms[i]), 0, comms[i], &sends[i]);
  for (int i = numbers.back(); i >= 0; --i) {
    int heard = i;
    MPI_Recv(&heard, 1, MPI_INT, partner(comms[i]), 0, comms[i], MPI_STATUS_IGNORE);
    CHECK_EQ(heard, i);
    MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
    MPI_Comm_free(&comms[i]);
  }
  MPI_Group_free(&world);
}

TEST(there_is_no_cap_on_communicators) {
  std::vector<MPI_Comm> comms(70000);
  // Most are of one rank, which spares the test their barriers.
  for (MPI_Comm& comm : comms)
    MPI_Comm_dup(&comm == &comms.front() || &comm == &comms.back() ? MPI_COMM_WORLD : MPI_COMM_SELF, &comm);
  int answer = 0;
  MPI_Comm_compare(comms.front(), comms.back(), &answer);
  CHECK_EQ(answer, MPI_CONGRUENT);
  expect_reaches(comms.back(), world_ranks_where([](int) { return true; }));
  comms.pop_back();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST(known_hints_are_kept_and_not_inherited) {
  const char* key = "mpi_assert_no_any_tag";
  const auto hint_of = [](MPI_Comm comm, const char* wanted) {
    MPI_Info used = MPI_INFO_NULL;
    MPI_Comm_get_info(comm, &used);
    std::string value = value_in(used, wanted);
    MPI_Info_free(&used);
    return value;
  };
  MPI_Info info = info_with(key, "true");
  MPI_Info_set(info, "unknown", "1");
  MPI_Comm hinted = MPI_COMM_NULL;
  MPI_Comm plain = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
  MPI_Comm_idup_with_info(hinted, MPI_INFO_NULL, &plain, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(hint_of(hinted, key) == "true" && hint_of(hinted, "unknown").empty() &&
        hint_of(plain, key) == "false");
  MPI_Comm_set_info(plain, info);
  CHECK(hint_of(plain, key) == "true");
  MPI_Info_free(&info);
  MPI_Comm_free(&hinted);
  MPI_Comm_free(&plain);
}

TEST(hardware_splits_agree_with_the_hardware_query) {
  MPI_Comm shared = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -test::rank, MPI_INFO_NULL, &shared);
  const Ranks neighbours = members(group_of(shared));
  CHECK(holds(neighbours, test::rank) && std::is_sorted(neighbours.rbegin(), neighbours.rend()));
  expect_reaches(shared, neighbours);

  MPI_Info hardware = MPI_INFO_NULL;
  MPI_Get_hw_resource_info(&hardware);
  CHECK(!value_in(hardware, "hwloc://PU").empty());
  for (const char* type : {"hwloc://Machine", "hwloc://Core", "hwloc://PU", "no such thing"}) {
    MPI_Info info = info_with("mpi_hw_resource_type", type);
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    CHECK((part != MPI_COMM_NULL) == (value_in(hardware, type) == "true"));
    if (part != MPI_COMM_NULL) MPI_Comm_free(&part);
    MPI_Info_free(&info);
  }
  MPI_Info_free(&hardware);

  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &part);
  CHECK(part == MPI_COMM_NULL || size_of(part) < test::size);
  if (part != MPI_COMM_NULL) MPI_Comm_free(&part);
  MPI_Info info = info_with("mpi_pset_name", "mpi://SELF");
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
  expect_reaches(part, {test::rank});
  MPI_Info_free(&info);
}

TEST(intercommunicators_divide_and_merge) {
  if (test::size == 1) return;
  const int parity = test::rank % 2;
  const Ranks others = side(1 - parity);
  MPI_Comm inter = even_against_odd();
  MPI_Comm made = MPI_COMM_NULL;
  int remote_size = 0;
  MPI_Comm_remote_size(inter, &remote_size);
  CHECK(remote_size == std::ssize(others) && rank_in(inter) == test::rank / 2);

  MPI_Comm_dup(inter, &made);
  expect_reaches(made, others);
  for (const int high_side : {0, 1}) {
    MPI_Intercomm_merge(inter, parity == high_side, &made);
    expect_reaches(made, joined(side(1 - high_side), side(high_side)));
  }

  MPI_Comm_split(inter, test::rank / 2, 0, &made);
  CHECK((made == MPI_COMM_NULL) == ((test::rank ^ 1) == test::size));
  if (made != MPI_COMM_NULL) expect_reaches(made, {test::rank ^ 1});

  MPI_Group local = group_with({parity});
  MPI_Comm_create(inter, local, &made);
  CHECK((made != MPI_COMM_NULL) == (test::rank < 2));
  if (made != MPI_COMM_NULL) expect_reaches(made, {1 - parity});
  MPI_Group_free(&local);

  local = group_of(inter);
  MPI_Group remote = group_of(inter, MPI_Comm_remote_group);
  MPI_Intercomm_create_from_groups(local, size_of(inter) - 1, remote, remote_size - 1, "sides", MPI_INFO_NULL,
                                   MPI_ERRORS_ARE_FATAL, &made);
  expect_reaches(made, others);
  MPI_Group_free(&local);
  MPI_Group_free(&remote);
  expect_reaches(inter, others);
}

TEST(mistakes_are_refused_on_every_rank) {
  const ErrorsReturn errors;
  MPI_Comm made = MPI_COMM_WORLD;
  int size = 0;
  CHECK_ERROR(MPI_Comm_free(&made), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -7, 0, &made), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Comm_remote_size(MPI_COMM_WORLD, &size), MPI_ERR_COMM);
  // Only the leader can detect these two mistakes.
  CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, test::size, 0, &made), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 0, 0, &made), MPI_ERR_COMM);
  CHECK(made == MPI_COMM_NULL);
}

#ifdef OPEN_MPI
TEST(open_mpis_own_types_split_a_communicator) {
  for (int type = OMPI_COMM_TYPE_HWTHREAD; type <= OMPI_COMM_TYPE_CLUSTER; ++type) {
    MPI_Comm part;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &part);
    CHECK(type >= OMPI_COMM_TYPE_BOARD ? size_of(part) == test::size : size_of(part) >= 1);
    MPI_Comm_free(&part);
  }
}
#endif

TEST(a_revoked_communicator_can_only_agree_and_shrink) {
  MPI_Comm comm, shrunk;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  int is_revoked = 1, acknowledged = -1, flag = ~(1 << test::rank);
  MPIX_Comm_is_revoked(comm, &is_revoked);
  CHECK(!is_revoked);
  MPIX_Comm_agree(comm, &is_revoked);
  MPIX_Comm_revoke(comm);
  MPIX_Comm_is_revoked(comm, &is_revoked);
  CHECK(is_revoked && rank_in(comm) == test::rank);
  CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
  CHECK_ERROR(MPI_Send(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);

  MPIX_Comm_agree(comm, &flag);
  CHECK_EQ(flag, -(1 << test::size));
  MPI_Group failed;
  MPIX_Comm_get_failed(comm, &failed);
  MPIX_Comm_ack_failed(comm, test::size, &acknowledged);
  CHECK(members(failed).empty() && acknowledged == 0);
  MPIX_Comm_shrink(comm, &shrunk);
  CHECK(size_of(shrunk) == test::size && MPI_Barrier(shrunk) == MPI_SUCCESS);
  MPI_Comm_free(&shrunk);
  MPI_Comm_free(&comm);
}

TEST(an_intercommunicator_agrees_on_the_other_sides_flags) {
  if (test::size < 2) return;
  const int own = test::rank % 2;
  MPI_Comm half, inter;
  MPI_Comm_split(MPI_COMM_WORLD, own, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - own, 0, &inter);
  int blocking = 4 + own + 1, nonblocking = blocking;
  MPI_Request request;
  MPIX_Comm_iagree(inter, &nonblocking, &request);
  MPIX_Comm_agree(inter, &blocking);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(blocking == 6 - own && nonblocking == blocking);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&half);
}
