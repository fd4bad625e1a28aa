// The bodies of the MPI_Group calls.

#include "comm/groups.hpp"
#include "api/calls/helpers.hpp"

namespace weft::api::calls {

void output_group(Out<GroupObject> output, Ref<const Group> group, const Ref<BsendScope>& session) {
  if (group->size() == 0) return output.write(abi.group_empty);
  output = make_ref<GroupObject>(std::move(group), session);
}

namespace {

std::vector<RankRange> as_ranges(std::span<const int> ranks) {
  std::vector<RankRange> ranges;
  for (const int rank : ranks) ranges.push_back({rank, rank, 1});
  return ranges;
}

std::vector<RankRange> as_ranges(std::span<int[3]> triples) {
  std::vector<RankRange> ranges;
  for (const auto& triple : triples) ranges.push_back({triple[0], triple[1], triple[2]});
  return ranges;
}

}  // namespace

void group_size(State&, GroupObject& group, int& size) { size = group.engine->size(); }

void group_rank(State& state, GroupObject& group, int& rank) {
  rank = group.engine->rank_of(state.process().identity().self).value_or(abi.undefined);
}

void group_translate_ranks(State&, GroupObject& from, int, std::span<const int> ranks, GroupObject& to,
                           std::span<int> translated) {
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == abi.proc_null) {
      translated[i] = abi.proc_null;
      continue;
    }
    check_member(*from.engine, ranks[i]);
    translated[i] = to.engine->rank_of(from.engine->at(ranks[i])).value_or(abi.undefined);
  }
}

void group_compare(State&, GroupObject& a, GroupObject& b, int& result) {
  const GroupComparison comparison = compare(*a.engine, *b.engine);
  result = comparison == GroupComparison::identical ? abi.ident
           : comparison == GroupComparison::similar ? abi.similar
                                                    : abi.unequal;
}

void group_union(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made) {
  output_group(made, unite(*a.engine, *b.engine), a.session ? a.session : b.session);
}

void group_intersection(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made) {
  output_group(made, intersect(*a.engine, *b.engine), a.session);
}

void group_difference(State&, GroupObject& a, GroupObject& b, Out<GroupObject> made) {
  output_group(made, subtract(*a.engine, *b.engine), a.session);
}

void group_incl(State&, GroupObject& group, int, std::span<const int> ranks, Out<GroupObject> made) {
  output_group(made, include(*group.engine, as_ranges(ranks)), group.session);
}

void group_excl(State&, GroupObject& group, int, std::span<const int> ranks, Out<GroupObject> made) {
  output_group(made, exclude(*group.engine, as_ranges(ranks)), group.session);
}

void group_range_incl(State&, GroupObject& group, int, std::span<int[3]> ranges, Out<GroupObject> made) {
  output_group(made, include(*group.engine, as_ranges(ranges)), group.session);
}

void group_range_excl(State&, GroupObject& group, int, std::span<int[3]> ranges, Out<GroupObject> made) {
  output_group(made, exclude(*group.engine, as_ranges(ranges)), group.session);
}

void group_free(State&, InOut<GroupObject> group) { group.free(); }

}  // namespace weft::api::calls
