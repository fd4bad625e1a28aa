#include "watch/report/table.hpp"

#include <algorithm>
#include <tuple>

namespace weft::watch {
namespace {

auto key_of(const Row& row) { return std::tie(row.kind, row.sequence, row.text, row.site, row.stack); }

void merge(Row& into, const Row& row) {
  for (const auto set : {&Row::ranks, &Row::peers, &Row::awaited, &Row::members}) (into.*set).add(row.*set);
  for (const auto range : {&Row::tags, &Row::bytes, &Row::offset, &Row::time}) (into.*range).add(row.*range);
}

std::string range_words(const ValueRange& range) {
  return range.is_one_value() ? std::to_string(range.least)
                              : fmt::format("{} to {}", range.least, range.most);
}

std::string peer_words(const Row& row) {
  if (row.peers.count() > 1 && row.offset.is_one_value()) {
    if (row.offset.least == 1) return "the next rank";
    if (row.offset.least == -1) return "the rank before";
    return fmt::format("its own rank {:+}", row.offset.least);
  }
  if (row.awaited.empty() || row.awaited == row.peers) return row.peers.words();
  return fmt::format("{} ({} of the job)", row.peers.words(), row.awaited.words());
}

}  // namespace

std::string Row::words() const {
  std::string filled;
  for (const char c : text) {
    if (c == peers_placeholder)
      filled += peer_words(*this);
    else if (c == tags_placeholder)
      filled += (tags.is_one_value() ? "tag " : "tags ") + range_words(tags);
    else if (c == bytes_placeholder)
      filled += range_words(bytes) + (bytes.most == 1 ? " byte" : " bytes");
    else
      filled += c;
  }
  return filled;
}

void ReportTable::add(const Row& row, std::size_t most_rows) {
  const auto same = std::ranges::find_if(rows, [&](const Row& own) { return key_of(own) == key_of(row); });
  if (same != rows.end()) return merge(*same, row);
  if (rows.size() >= most_rows / 2 && !row.stack.empty()) {
    Row plain = row;
    plain.stack.clear();
    return add(plain, most_rows);
  }
  if (rows.size() < most_rows || row.kind == Row::Kind::no_answer)
    rows.push_back(row);
  else if (row.kind < Row::Kind::hint)
    add({.text = "in various other calls", .ranks = row.ranks, .time = row.time}, SIZE_MAX);
}

void ReportTable::add(const ReportTable& other) {
  for (const Row& row : other.rows) add(row);
  blocked_ranks += other.blocked_ranks;
  digest += other.digest;
  stall.add(other.stall);
  reporter = std::max(reporter, other.reporter);
}

PackBuffer ReportTable::pack() const {
  PackBuffer packed;
  packed.put(blocked_ranks).put(digest).put(stall).put(reporter).put(rows.size());
  for (const Row& row : rows) {
    packed.put(row.kind).put_text(row.text).put_text(row.site).put(row.sequence);
    for (const RankSet* set : {&row.ranks, &row.peers, &row.awaited, &row.members}) set->put(packed);
    packed.put(row.tags).put(row.bytes).put(row.offset).put(row.time).put_text(row.stack);
  }
  return packed;
}

ReportTable ReportTable::take(PackBuffer& packed) {
  ReportTable table{
      {}, packed.take<Size>(), packed.take<std::uint64_t>(), packed.take<ValueRange>(), packed.take<int>()};
  for (auto left = packed.take<std::size_t>(); left > 0; --left) {
    Row row{packed.take<Row::Kind>(), packed.take_text(), packed.take_text(), packed.take<Size>()};
    for (RankSet* set : {&row.ranks, &row.peers, &row.awaited, &row.members}) *set = RankSet::take(packed);
    for (ValueRange* range : {&row.tags, &row.bytes, &row.offset, &row.time})
      *range = packed.take<ValueRange>();
    row.stack = packed.take_text();
    if (!row.ranks.empty()) table.rows.push_back(std::move(row));
  }
  return table;
}

std::string duration_words(os::Nanoseconds time) {
  const double seconds = static_cast<double>(time) / os::second;
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  if (seconds < 300) return fmt::format("{:.0f} s", seconds);
  return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string printable(std::string_view text) {
  std::string line(text.substr(0, 200));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' ' || c == 127; }, '?');
  return line;
}

}  // namespace weft::watch
