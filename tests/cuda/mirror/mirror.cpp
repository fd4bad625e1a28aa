#include "mirror.hpp"

#include <cstring>

namespace mirror {
namespace {

constexpr std::size_t alignment = 64;  // which the mirror has in common with the original
constexpr std::size_t compared_at_once = 1024;

}  // namespace

Mirror::Mirror(Range room, bool is_writable)
    : room_(room),
      is_writable_(is_writable),
      allocation_(room.size() + 2 * guard + alignment),
      shift_(allocation_.start() + guard + room.start % alignment - room.start) {}

void Mirror::add(Range range) {
  const std::size_t size = range.size() + 2 * guard;
  Piece piece{range, {range.start - guard, range.end + guard}, std::unique_ptr<char[]>(new char[size])};
  std::memset(piece.shadow.get(), 0xa5, guard);
  std::memcpy(piece.shadow_at(range.start), pointer_to(range.start), range.size());
  std::memset(piece.shadow_at(range.end), 0xa5, guard);

  const auto next = pieces_.lower_bound(range.start);
  for (auto after = next; after != pieces_.end() && after->first < range.end + guard; ++after) {
    piece.guarded.end = std::min(piece.guarded.end, after->first);
    after->second.guarded.start = std::max(after->second.guarded.start, range.end);
  }
  if (next != pieces_.begin()) {
    Piece& before = std::prev(next)->second;
    piece.guarded.start = std::max(piece.guarded.start, before.data.end);
    before.guarded.end = std::min(before.guarded.end, range.start);
  }
  Copier().write(piece.guarded.start + shift_, piece.shadow_at(piece.guarded.start), piece.guarded.size());
  pieces_.emplace_hint(next, range.start, std::move(piece));
}

void Mirror::remove(Address start) {
  const auto found = pieces_.find(start);
  if (found == pieces_.end()) return;
  copy_back(found->second.guarded);
  pieces_.erase(found);
}

void Mirror::copy_in(Range part) {
  Copier copier;
  for (const auto& [start, piece] : pieces_) {
    const Range range = piece.data.within(part);
    if (range.is_empty()) continue;
    std::memcpy(piece.shadow_at(range.start), pointer_to(range.start), range.size());
    copier.write(range.start + shift_, piece.shadow_at(range.start), range.size());
  }
}

// A copy for each run of changed bytes would often be one for each element. So a run goes on across up to
// three unchanged bytes, which no program here shares with another rank.
void Mirror::copy_in_changes() {
  constexpr std::size_t longest_gap = 3;
  Copier copier;
  for (const auto& [start, piece] : pieces_) {
    const char* const host = pointer_to(start);
    char* const shadow = piece.shadow_at(start);
    const std::size_t size = piece.data.size();
    if (std::memcmp(host, shadow, size) == 0) continue;
    for (std::size_t first = 0; first < size; ++first) {
      if (host[first] == shadow[first]) continue;
      std::size_t last = first;
      for (std::size_t at = first + 1; at < size && at <= last + longest_gap + 1; ++at)
        if (host[at] != shadow[at]) last = at;
      std::memcpy(shadow + first, host + first, last + 1 - first);
      copier.write(start + first + shift_, shadow + first, last + 1 - first);
      first = last;
    }
  }
}

void Mirror::copy_back(Range part) {
  Copier copier;
  auto next = pieces_.upper_bound(part.start);
  if (next != pieces_.begin()) --next;
  for (; next != pieces_.end() && next->second.guarded.start < part.end; ++next) {
    const Piece& piece = next->second;
    for (Range left = piece.guarded.within(part); !left.is_empty();) {
      const std::span<const char> now = copier.read_some({left.start + shift_, left.end + shift_});
      for (std::size_t done = 0; done < now.size(); done += compared_at_once) {
        const std::size_t size = std::min(compared_at_once, now.size() - done);
        if (std::memcmp(&now[done], piece.shadow_at(left.start + done), size) != 0)
          take_changes(piece, {left.start + done, left.start + done + size}, &now[done]);
      }
      left.start += now.size();
    }
  }
}

void Mirror::take_changes(const Piece& piece, Range range, const char* now) const {
  const auto check_unchanged = [&](Range outside, const char* place) {
    if (!outside.is_empty() &&
        std::memcmp(now + (outside.start - range.start), piece.shadow_at(outside.start), outside.size()) != 0)
      fail(std::string("the library has written ") + place + " of " + std::to_string(piece.data.size()) +
           " bytes");
  };
  check_unchanged(range.within({0, piece.data.start}), "before the start of a buffer");
  check_unchanged(range.within({piece.data.end, everything.end}), "past the end of a buffer");
  const Range data = range.within(piece.data);
  if (!is_writable_) check_unchanged(data, "into a send buffer");

  now += data.start - range.start;
  char* const host = pointer_to(data.start);
  char* const shadow = piece.shadow_at(data.start);
  // An unchanged byte is stored in the shadow and not on the host, which spares the loop a branch.
  char* const places[] = {shadow, host};
  for (std::size_t at = 0; at < data.size(); ++at) places[now[at] != shadow[at]][at] = now[at];
  std::memcpy(shadow, now, data.size());
}

}  // namespace mirror
