// Set operations on groups. Results are stored as strided runs wherever the members allow it.
#pragma once

#include <cstdint>
#include <span>

#include "p2p/group.hpp"

namespace weft {

using GroupRef = Ref<const Group>;

// Ranks first, first + stride, ... as far as `last`.
struct RankRange {
  int first, last, stride;
};

enum class GroupComparison { identical, similar, unequal };

// Throws unless the group has this rank.
void check_member(const Group& group, Size rank);

// `identical`: the same members in the same order. `similar`: the same members in another order.
GroupComparison compare(const Group& a, const Group& b);

GroupRef unite(const Group& a, const Group& b);
GroupRef intersect(const Group& a, const Group& b);
GroupRef subtract(const Group& a, const Group& b);

// These throw if a rank is outside the group or named twice.
GroupRef include(const Group& from, std::span<const RankRange> ranges);
GroupRef exclude(const Group& from, std::span<const RankRange> ranges);

// Adds the processes that have ranks first, first + stride, ... in `from`.
void append_ranks(Group& to, const Group& from, int first, int stride, int count);

// A hash of the members and their order. It does not depend on how the group is stored as runs.
std::uint64_t fingerprint(const Group& group);

template <class Visit>
void for_each_member(const Group& group, const Visit& visit) {
  for (const Group::Run& run : group.runs())
    for (int i = 0; i < run.count; ++i) visit(ProcessId{run.first.job, run.first.rank + i * run.stride});
}

}  // namespace weft
