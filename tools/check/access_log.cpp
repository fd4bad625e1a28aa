#include "check/access_log.hpp"

namespace weft::check {
namespace {

bool are_in_conflict(const Access& a, const Access& b) {
  if (!a.is_update() && !b.is_update()) return false;
  const auto is_atomic = [](const Access& access) { return access.kind >= AccessKind::accumulate; };
  return !is_atomic(a) || !is_atomic(b) || a.unit.differs_from(b.unit) == Fault::types;
}

}  // namespace

std::optional<AccessLog::Conflict> AccessLog::add(const Access& access, std::span<const Range> ranges) {
  std::vector<Range> untouched;
  for (const Range& range : ranges) {
    auto at = entries_.upper_bound(range.start);
    if (at != entries_.begin() && std::prev(at)->second.end > range.start) --at;
    if (at == entries_.end() || at->first >= range.end) untouched.push_back(range);
    for (; at != entries_.end() && at->first < range.end; ++at)
      if (are_in_conflict(at->second.access, access))
        return Conflict{at->second.access, std::max(at->first, range.start)};
  }
  for (const Range& range : untouched) entries_.emplace(range.start, Entry{range.end, access});
  return std::nullopt;
}

}  // namespace weft::check
