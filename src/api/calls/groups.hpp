// The bodies of the MPI_Group calls.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void group_size(State&, GroupObject& group, int& size);
void group_rank(State&, GroupObject& group, int& rank);
void group_translate_ranks(State&, GroupObject& from, int, std::span<const int> ranks, GroupObject& to,
                           std::span<int> translated);
void group_compare(State&, GroupObject& a, GroupObject& b, int& result);
void group_union(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made);
void group_intersection(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made);
void group_difference(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made);
void group_incl(State&, GroupObject& group, int, std::span<const int> ranks, Out<GroupObject> made);
void group_excl(State&, GroupObject& group, int, std::span<const int> ranks, Out<GroupObject> made);
void group_range_incl(State&, GroupObject& group, int, std::span<int[3]> ranges, Out<GroupObject> made);
void group_range_excl(State&, GroupObject& group, int, std::span<int[3]> ranges, Out<GroupObject> made);
void group_free(State&, InOut<GroupObject> group);

}  // namespace weft::api::calls

namespace weft::api {

// A group without members is MPI_GROUP_EMPTY.
void output_group(Out<GroupObject> output, Ref<const Group> group, const Ref<BsendScope>& session);

}  // namespace weft::api
