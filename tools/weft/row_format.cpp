#include "weft/row_format.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace weft::tool {
namespace {

using watch::RankSet;
using watch::ReportTable;
using watch::Row;

constexpr std::size_t most_rows_shown = 16;
constexpr std::size_t most_hints_shown = 4;
constexpr std::size_t widest_aligned = 72;

std::vector<const Row*> rows_in_order(const std::vector<Row>& rows, bool hints) {
  std::vector<const Row*> chosen;
  for (const Row& row : rows)
    if ((row.kind == Row::Kind::hint) == hints) chosen.push_back(&row);
  std::ranges::stable_sort(chosen, {}, [](const Row* row) { return row->ranks.first(); });
  return chosen;
}

}  // namespace

std::string activity_of(const ReportTable& table, const Row& row) {
  if (!row.peers.empty()) return row.words();
  RankSet present;
  for (const Row& other : table.rows)
    if (other.text == row.text) present.add(other.ranks);
  if (!present.is_complete()) return row.words();
  if (const RankSet missing = row.members.without(present); !missing.empty() && row.members.is_complete())
    return fmt::format("{}, missing {}", row.words(), missing.words());
  const RankSet awaited = row.awaited.without(present);
  if (awaited.empty() || row.text == "MPI_Finalize") return row.words();
  return fmt::format("{}, waiting for {}", row.words(), awaited.words());
}

std::string format_rows(const ReportTable& table, const RankSet& focus, bool with_times) {
  std::vector<const Row*> shown = rows_in_order(table.rows, false);
  RankSet left_out;
  for (const bool spares_focus : {true, false}) {
    for (std::size_t i = shown.size(); i-- > 0 && shown.size() > most_rows_shown;) {
      if (spares_focus && focus.without(shown[i]->ranks) != focus) continue;
      left_out.add(shown[i]->ranks);
      shown.erase(shown.begin() + static_cast<long>(i));
    }
  }

  std::vector<std::array<std::string, 4>> cells;
  for (const Row* row : shown) {
    const bool has_time = with_times && row->time.most > 0;
    cells.push_back({row->ranks.words(), has_time ? watch::duration_words(row->time.most) : "",
                     activity_of(table, *row), row->site});
  }
  if (!left_out.empty()) cells.push_back({left_out.words(), "", "in various other calls", ""});
  std::array<std::size_t, 3> widths{};
  for (const auto& line : cells)
    for (std::size_t i = 0; i < widths.size(); ++i)
      if (line[i].size() <= widest_aligned && (i < 2 || !line[3].empty()))
        widths[i] = std::max(widths[i], line[i].size());

  std::string text;
  for (const auto& [who, time, what, where] : cells) {
    const std::string clock = widths[1] > 0 ? fmt::format("{:>{}}  ", time, widths[1]) : "";
    text += fmt::format("\n  {}", trim(fmt::format("{:{}}  {}{:{}}  {}", who, widths[0], clock, what,
                                                   std::max<std::size_t>(widths[2], 1), where)));
  }
  const std::vector<const Row*> hints = rows_in_order(table.rows, true);
  if (!hints.empty()) text += '\n';
  for (const Row* hint : std::span(hints).first(std::min(hints.size(), most_hints_shown)))
    text += fmt::format("\n  R{} {}{}{}", hint->ranks.words().substr(1),
                        hint->ranks.count() > 1 ? "each hold " : "holds ", hint->words(),
                        hint->site.empty() ? "" : ", started at " + hint->site);
  if (hints.size() > most_hints_shown)
    text += fmt::format("\n  And {} more.", hints.size() - most_hints_shown);
  return text;
}

}  // namespace weft::tool
