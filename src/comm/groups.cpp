#include "comm/groups.hpp"

#include "base/error.hpp"

namespace weft {
namespace {

GroupRef filtered(const Group& from, const Group& filter, bool wanted_in_filter) {
  auto result = make_ref<Group>();
  for_each_member(from, [&](ProcessId process) {
    if (filter.rank_of(process).has_value() == wanted_in_filter) result->append(process);
  });
  return result;
}

// `last` itself may lie outside the group, as long as no rank of the range does.
int checked_length(const Group& group, const RankRange& range) {
  if (range.stride == 0)
    fail(ErrorClass::arg, "the range from {} to {} has a stride of 0", range.first, range.last);
  check_member(group, range.first);
  const Size distance = Size{range.last} - range.first;
  if (distance != 0 && (distance < 0) != (range.stride < 0))
    fail(ErrorClass::arg, "a stride of {} does not lead from rank {} to rank {}", range.stride, range.first,
         range.last);
  const Size steps = distance / range.stride;
  check_member(group, range.first + steps * range.stride);
  return static_cast<int>(steps + 1);
}

void refuse_repeated_ranks(const Group& group, std::span<const RankRange> ranges) {
  std::vector<bool> selected(group.size());
  for (const RankRange& range : ranges) {
    const int length = checked_length(group, range);
    for (int i = 0; i < length; ++i) {
      const int rank = range.first + i * range.stride;
      if (selected[rank]) fail(ErrorClass::rank, "rank {} is named twice", rank);
      selected[rank] = true;
    }
  }
}

}  // namespace

void check_member(const Group& group, Size rank) {
  if (rank < 0 || rank >= group.size())
    fail(ErrorClass::rank, "rank {} is not in the group, which has {} processes", rank, group.size());
}

GroupComparison compare(const Group& a, const Group& b) {
  if (&a == &b) return GroupComparison::identical;
  if (a.size() != b.size()) return GroupComparison::unequal;
  GroupComparison result = GroupComparison::identical;
  for (int rank = 0; rank < a.size(); ++rank) {
    const ProcessId process = a.at(rank);
    if (process == b.at(rank)) continue;
    if (!b.rank_of(process)) return GroupComparison::unequal;
    result = GroupComparison::similar;
  }
  return result;
}

GroupRef unite(const Group& a, const Group& b) { return concatenate(a, *subtract(b, a)); }

GroupRef intersect(const Group& a, const Group& b) { return filtered(a, b, true); }

GroupRef subtract(const Group& a, const Group& b) { return filtered(a, b, false); }

GroupRef include(const Group& from, std::span<const RankRange> ranges) {
  if (ranges.size() > 1) refuse_repeated_ranks(from, ranges);
  auto result = make_ref<Group>();
  for (const RankRange& range : ranges)
    append_ranks(*result, from, range.first, range.stride, checked_length(from, range));
  return result;
}

GroupRef exclude(const Group& from, std::span<const RankRange> ranges) {
  return subtract(from, *include(from, ranges));
}

void append_ranks(Group& to, const Group& from, int first, int stride, int count) {
  if (from.runs().size() == 1 && count > 1)
    to.append({from.at(first), stride * from.runs().front().stride, count});
  else
    for (int i = 0; i < count; ++i) to.append(from.at(first + i * stride));
}

std::uint64_t fingerprint(const Group& group) {
  std::uint64_t digest = 0;
  for_each_member(group, [&](ProcessId process) { digest = scramble(digest + process.key() + 1); });
  return digest;
}

}  // namespace weft
