#include "check/busy_buffers.hpp"

#include <algorithm>
#include <bit>

#include "check/allocations.hpp"
#include "datatype/cursor.hpp"

namespace weft::check {
namespace {

// Bounds on the work for one call. A fault beyond them is missed.
constexpr Size most_bytes_in_runs = 1 * MiB;
constexpr int most_candidates = 64;
constexpr Size watched_receive_bytes = 256;

struct Run {
  auto operator<=>(const Run&) const = default;
  std::uintptr_t start, end;
};

std::vector<Run> sorted_runs(const Buffer& buffer) {
  std::vector<Run> runs;
  const Size bytes = buffer.is_contiguous() ? buffer.size() : std::min(buffer.size(), most_bytes_in_runs);
  Cursor(buffer).for_each_run(bytes, [&](std::byte* start, Size length) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    runs.push_back({address, address + length});
  });
  if (!std::is_sorted(runs.begin(), runs.end())) std::sort(runs.begin(), runs.end());
  return runs;
}

bool share_a_byte(const Buffer& first, const Buffer& second) {
  const std::vector<Run> left = sorted_runs(first), right = sorted_runs(second);
  for (auto a = left.begin(), b = right.begin(); a != left.end() && b != right.end();) {
    if (a->start < b->end && b->start < a->end) return true;
    a->end <= b->start ? ++a : ++b;
  }
  return false;
}

std::size_t checksum_of(const Buffer& buffer, Size bytes) {
  const auto hash = [](const std::byte* start, Size length) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(start), std::size_t(length)});
  };
  if (const auto run = buffer.host_bytes(0, bytes)) return hash(run->data(), bytes);
  std::size_t sum = 0;
  std::array<std::byte, 4 * KiB> piece;
  for (Cursor cursor(buffer); cursor.offset() < bytes;) {
    const Size length = std::min(bytes - cursor.offset(), std::ssize(piece));
    cursor.pack(piece.data(), length);
    sum = scramble(sum + hash(piece.data(), length));
  }
  return sum;
}

int width_of(std::uintptr_t length) { return static_cast<int>(std::bit_width(length)); }

}  // namespace

BusyBuffers::Entry::Entry(const BufferArgument& argument, const Call& origin)
    : BufferArgument(argument), call_(origin) {
  const Datatype::Footprint footprint = buffer.type->footprint(buffer.count);
  start_ = reinterpret_cast<std::uintptr_t>(buffer.base) + footprint.first;
  end_ = start_ + footprint.size;
}

BusyBuffers::Held BusyBuffers::hold(std::span<const BufferArgument> buffers, const Call& origin,
                                    const Call& current) {
  Held held;
  for (const BufferArgument& argument : buffers) {
    Entry& entry = *held.emplace_back(std::make_unique<Entry>(argument, origin));
    if (reporter_.looks_for(Fault::overlap)) {
      if (entry.is_written) check_distinct_elements(entry, current);
      const Entry* other = find_overlap(written_, entry);
      if (!other && entry.is_written) other = find_overlap(read_, entry);
      if (other && std::ranges::any_of(held, [&](const auto& own) { return own.get() == other; }))
        reporter_.report(Fault::overlap, current,
                         other->name == entry.name ? fmt::format("two blocks of {} overlap", entry.name)
                                                   : fmt::format("{} overlaps {}", entry.name, other->name));
      if (other)
        reporter_.report(Fault::overlap, current,
                         fmt::format("{} overlaps memory that the {} may still {}", entry.name,
                                     describe(other->call_), other->is_written ? "write" : "read"));
    }
    Index& index = entry.is_written ? written_ : read_;
    entry.position_ = index.emplace(std::pair(width_of(entry.end_ - entry.start_), entry.start_), &entry);
    entry.index_ = &index;
  }
  return held;
}

const BusyBuffers::Entry* BusyBuffers::find_overlap(const Index& index, const Entry& entry) {
  int candidates = 0;
  for (auto at = index.begin(); at != index.end();) {
    const int width = at->first.first;
    const std::uintptr_t lowest = entry.start_ - std::min(entry.start_, std::uintptr_t{1} << width);
    for (at = index.lower_bound({width, lowest});
         at != index.end() && at->first < std::pair(width, entry.end_); ++at) {
      const Entry& other = *at->second;
      if (++candidates > most_candidates) return nullptr;
      if (other.end_ <= entry.start_) continue;
      const Buffer &a = entry.buffer, &b = other.buffer;
      if (a.is_contiguous() && b.is_contiguous()) return &other;
      if (checked_.add(a.type, a.count, b.type, b.count, entry.start_ - other.start_) && share_a_byte(a, b))
        return &other;
    }
    at = index.lower_bound({width + 1, 0});
  }
  return nullptr;
}

void BusyBuffers::check_distinct_elements(const Entry& entry, const Call& current) {
  const Buffer& buffer = entry.buffer;
  const bool are_apart = std::abs(buffer.type->extent()) >= buffer.type->true_extent();
  const Buffer enough = are_apart ? buffer.elements(0, 1) : buffer;
  if (enough.is_contiguous() || !checked_.add(enough.type, enough.count, enough.size())) return;
  const std::vector<Run> runs = sorted_runs(enough);
  const auto found = std::adjacent_find(runs.begin(), runs.end(),
                                        [](const Run& a, const Run& b) { return b.start < a.end; });
  if (found != runs.end())
    reporter_.report(
        Fault::overlap, current,
        fmt::format("the datatype of {} names byte {} twice, which is allowed only for sending", entry.name,
                    Size(found[1].start - reinterpret_cast<std::uintptr_t>(buffer.base))));
}

void BusyBuffers::watch(const Held& held, bool has_arrived) const {
  if (!reporter_.looks_for(Fault::modified)) return;
  for (const auto& entry : held)
    if (!entry->is_written || has_arrived)
      entry->checksum_ = checksum_of(entry->buffer, entry->summed_bytes_ = entry->buffer.size());
}

void BusyBuffers::watch_until_match(const Held& held) const {
  // Where overlaps are let pass, another receive may write the buffer.
  if (!reporter_.looks_for(Fault::modified) || !reporter_.looks_for(Fault::overlap)) return;
  for (const auto& entry : held) {
    if (!entry->is_written) continue;
    entry->is_watched_until_match_ = true;
    entry->checksum_ = checksum_of(entry->buffer, std::min(entry->buffer.size(), watched_receive_bytes));
  }
}

void BusyBuffers::check_unchanged(const Held& held, const Call& current) const {
  for (const auto& entry : held) {
    if (entry->summed_bytes_ == 0) continue;
    // Freeing a long buffer may have unmapped it.
    const bool is_gone = entry->summed_bytes_ >= 64 * KiB && entry->buffer.is_contiguous() &&
                         !is_mapped(entry->start_, entry->end_);
    if (is_gone || checksum_of(entry->buffer, entry->summed_bytes_) != entry->checksum_)
      reporter_.report(Fault::modified, current,
                       fmt::format("{} of the {} was {} before the operation was complete", entry->name,
                                   describe(entry->call_), is_gone ? "freed" : "changed"));
  }
}

std::optional<Call> BusyBuffers::on_match(const Buffer& into) const {
  const Datatype::Footprint footprint = into.type->footprint(into.count);
  const auto [first, last] = written_.equal_range(
      {width_of(footprint.size), reinterpret_cast<std::uintptr_t>(into.base) + footprint.first});
  for (auto at = first; at != last; ++at) {
    Entry& entry = *at->second;
    if (entry.buffer.type != into.type) continue;
    if (std::exchange(entry.is_watched_until_match_, false) &&
        checksum_of(into, std::min(into.size(), watched_receive_bytes)) != entry.checksum_)
      reporter_.report(
          Fault::modified, entry.call_,
          fmt::format("{} was changed after this call, before its message had come", entry.name));
    return entry.call_;
  }
  return std::nullopt;
}

}  // namespace weft::check
