// Helpers for the tests of groups and communicators.
#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "../harness.hpp"

using Ranks = std::vector<int>;

inline int rank_in(MPI_Comm comm) {
  int rank = -1;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

inline MPI_Group group_of(MPI_Comm comm, int (*ask)(MPI_Comm, MPI_Group*) = MPI_Comm_group) {
  MPI_Group group = MPI_GROUP_NULL;
  ask(comm, &group);
  return group;
}

inline MPI_Group group_with(const Ranks& world_ranks) {
  MPI_Group world = group_of(MPI_COMM_WORLD);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group_incl(world, static_cast<int>(world_ranks.size()), world_ranks.data(), &group);
  MPI_Group_free(&world);
  return group;
}

// The members as ranks of the world. Frees the group.
inline Ranks members(MPI_Group group) {
  MPI_Group world = group_of(MPI_COMM_WORLD);
  int size = 0;
  MPI_Group_size(group, &size);
  Ranks ranks(size);
  Ranks translated(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group_translate_ranks(group, size, ranks.data(), world, translated.data());
  MPI_Group_free(&world);
  MPI_Group_free(&group);
  return translated;
}

template <class Predicate>
Ranks world_ranks_where(Predicate wanted) {
  Ranks ranks;
  for (int rank = 0; rank < test::size; ++rank)
    if (wanted(rank)) ranks.push_back(rank);
  return ranks;
}

// The communicator must have these members, or remote members, and must reach them in this order. Frees it.
inline void expect_reaches(MPI_Comm& comm, const Ranks& expected) {
  int is_inter = 0;
  MPI_Comm_test_inter(comm, &is_inter);
  CHECK(members(group_of(comm, is_inter ? MPI_Comm_remote_group : MPI_Comm_group)) == expected);
  Ranks heard(expected.size());
  MPI_Allgather(&test::rank, 1, MPI_INT, heard.data(), 1, MPI_INT, comm);
  CHECK(heard == expected);
  MPI_Comm_free(&comm);
  CHECK(comm == MPI_COMM_NULL);
}

inline MPI_Info info_with(const char* key, const char* value) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value);
  return info;
}

// Empty if the key is not there.
inline std::string value_in(MPI_Info info, const char* key) {
  char value[256] = "";
  int length = sizeof value;
  int found = 0;
  MPI_Info_get_string(info, key, &length, value, &found);
  return value;
}

class ErrorsReturn {
 public:
  ErrorsReturn() { set(MPI_ERRORS_RETURN); }
  ~ErrorsReturn() { set(MPI_ERRORS_ARE_FATAL); }

 private:
  static void set(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  }
};
