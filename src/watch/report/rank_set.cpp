#include "watch/report/rank_set.hpp"

#include <algorithm>

namespace weft::watch {

constexpr std::size_t most_ranges_sent = 64;
constexpr std::size_t most_ranges_shown = 4;

void RankSet::add(Range range) {
  const auto first = std::ranges::lower_bound(ranges_, range.first - 1, {}, &Range::last);
  auto end = first;
  for (; end != ranges_.end() && end->first - 1 <= range.last; ++end)
    range = {std::min(range.first, end->first), std::max(range.last, end->last)};
  ranges_.insert(ranges_.erase(first, end), range);
}

void RankSet::add(const RankSet& other) {
  for (const Range range : other.ranges_) add(range);
  omitted_ += other.omitted_;
}

RankSet RankSet::without(const RankSet& other) const {
  RankSet rest;
  for (Range range : ranges_) {
    for (const Range hole : other.ranges_) {
      if (hole.last < range.first || hole.first > range.last) continue;
      if (hole.first > range.first) rest.add({range.first, hole.first - 1});
      range.first = hole.last + 1;
    }
    if (range.first <= range.last) rest.add(range);
  }
  return rest;
}

bool RankSet::contains(int rank) const {
  return std::ranges::any_of(ranges_, [&](Range range) { return range.first <= rank && rank <= range.last; });
}

Size RankSet::count() const {
  Size total = omitted_;
  for (const Range range : ranges_) total += range.last - range.first + 1;
  return total;
}

std::string RankSet::words() const {
  std::string text = count() == 1 ? "rank" : "ranks";
  for (std::size_t i = 0; i < std::min(ranges_.size(), most_ranges_shown); ++i) {
    text += fmt::format("{}{}", i == 0 ? ' ' : ',', ranges_[i].first);
    if (ranges_[i].last > ranges_[i].first) text += fmt::format("-{}", ranges_[i].last);
  }
  if (ranges_.size() > most_ranges_shown || !is_complete()) text += fmt::format(",... ({})", count());
  return text;
}

void RankSet::put(PackBuffer& packed) const {
  const auto sent = std::span(ranges_).first(std::min(ranges_.size(), most_ranges_sent));
  Size omitted = count();
  for (const Range range : sent) omitted -= range.last - range.first + 1;
  packed.put_list(sent).put(omitted);
}

RankSet RankSet::take(PackBuffer& packed) {
  RankSet set;
  for (auto left = packed.take<std::size_t>(); left > 0; --left) set.add(packed.take<Range>());
  set.omitted_ = packed.take<Size>();
  return set;
}

}  // namespace weft::watch
