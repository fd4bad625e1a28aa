#include "watch/report/messages.hpp"

#include <algorithm>

#include "os/files.hpp"

namespace weft::watch {
namespace {

// After a wait this long, no earlier message is still in flight.
constexpr os::Nanoseconds delivery_time = 500 * os::millisecond;

std::string cycle_words(const std::vector<int>& cycle) {
  constexpr std::size_t most_shown = 10;
  if (cycle.size() < 2) return {};
  std::string text = "\n\n  The cycle, in which each waits for the next: rank ";
  for (const int rank : std::span(cycle).first(std::min(cycle.size(), most_shown)))
    text += fmt::format("{} -> ", rank);
  return text + (cycle.size() > most_shown ? "... -> " : "") + std::to_string(cycle.front());
}

}  // namespace

std::string weft_tool() try { return os::installed_program("weft"); } catch (const Error&) {
  return {};
}

std::string format_table(const ReportTable& table, const RankSet& focus, bool with_times,
                         const std::string& tool) {
  PackBuffer input;
  focus.put(input.put(with_times));
  std::string text = run_tool({tool.c_str(), "report-table"}, input.append(table.pack()).bytes());
  if (!text.empty()) return text;
  for (const Row& row : table.rows)
    text += fmt::format("\n  {}  {}  {}", row.ranks.words(), row.words(), printable(row.site));
  return text;
}

std::string format_stack(std::string stack) {
  if (stack.empty()) return {};
  const std::string tool = weft_tool();
  read_python_frames(stack, tool);
  const std::string text = run_tool({tool.c_str(), "call-stack"}, stack);
  return text.empty() ? "\n  at " + printable(innermost_site(stack)) : text;
}

std::string deadlock_report(ReportTable table, const DeadlockedSet& set, int job_size) {
  RankSet stuck, focus, exited;
  for (const int member : set.members) stuck.add(member);
  for (const int member : set.cycle) focus.add(member);
  for (const Row& row : table.rows)
    if (row.kind == Row::Kind::finished) exited = row.ranks;
  for (Row& row : table.rows)
    if (row.kind == Row::Kind::no_answer && row.ranks.is_complete()) row.ranks = row.ranks.without(exited);
  std::erase_if(table.rows, [](const Row& row) { return row.ranks.empty(); });
  if (!exited.empty() && set.cycle.size() == 1)
    return fmt::format("deadlock: {} wait{} for a rank that has exited\n{}", stuck.words(),
                       stuck.count() == 1 ? "s" : "", format_table(table, focus, false));
  const auto waits = [](const Row& row) {
    return row.kind == Row::Kind::waiting || row.kind == Row::Kind::hint;
  };
  const bool all_wait = std::all_of(table.rows.begin(), table.rows.end(), waits);
  if (stuck.empty() || (all_wait && table.blocked_ranks == job_size && table.stall.least >= delivery_time))
    stuck.add({0, job_size - 1});
  for (const Row& row : table.rows)
    if (row.kind == Row::Kind::dead) stuck = stuck.without(row.ranks);
  return fmt::format("deadlock: {} {} and nothing is in flight{}\n{}{}", stuck.words(),
                     stuck.count() == 1 ? "waits for itself" : "wait for each other",
                     stuck.count() == job_size || stuck.count() == 1 ? "" : " between them",
                     format_table(table, focus, false), cycle_words(set.cycle));
}

std::string stall_report(const ReportTable& table) {
  return fmt::format(
      "stall: no traffic for {}. That is no proof of a deadlock, so the job carries on\n{}\n\n"
      "  `weft status` shows the job as it is now. WEFT_STALL_TIME sets when this is printed.",
      duration_words(table.stall.least), format_table(table, {}, true));
}

std::optional<std::string> mismatch_report(const ReportTable& table, const std::string& communicator,
                                           int size) {
  std::map<Size, std::map<std::string, RankSet>> calls_by_sequence;
  for (const Row& row : table.rows)
    if (row.kind == Row::Kind::past_call) calls_by_sequence[row.sequence][row.text].add(row.ranks);
  const auto differing = std::find_if(calls_by_sequence.begin(), calls_by_sequence.end(),
                                      [](const auto& sequence) { return sequence.second.size() > 1; });
  if (differing == calls_by_sequence.end()) return std::nullopt;

  ReportTable calls;
  for (const Row& row : table.rows)
    if (row.kind == Row::Kind::past_call && row.sequence == differing->first) calls.add(row);
  RankSet all, most;
  for (const auto& [text, ranks] : differing->second) {
    all.add(ranks);
    if (ranks.count() > most.count()) most = ranks;
  }
  const RankSet odd = all.without(most);
  std::string blame;
  if (2 * most.count() > size && all.is_complete())
    blame = fmt::format("; {} {}", odd.words(), odd.count() == 1 ? "is the odd one" : "are the odd ones");

  // The texts are "CALL (root R, OPERATION, N bytes)".
  const auto differ_in = [&](const auto& field) {
    const auto& texts = differing->second;
    return std::any_of(texts.begin(), texts.end(),
                       [&](const auto& entry) { return field(entry.first) != field(texts.begin()->first); });
  };
  const auto word_after = [](std::string_view lead) {
    return [lead](const std::string& text) {
      const std::size_t at = text.find(lead, 1);
      return at == std::string::npos ? "" : text.substr(at, text.find_first_of(",)", at) - at);
    };
  };
  const auto call_of = [](const std::string& text) { return text.substr(0, text.find(" (")); };
  const std::string call = call_of(differing->second.begin()->first);
  const std::string subject = differ_in(call_of)               ? "which collective to call"
                              : differ_in(word_after("root ")) ? "the root of " + call
                              : differ_in(word_after("MPI_"))  ? "the operation of " + call
                                                               : "the size of " + call;
  return fmt::format(
      "ranks disagree on {} on {}{}\n{}\n\n"
      "  It is collective call number {} there. WEFT_COLL_MISMATCH=warn would let the program go on.",
      subject, communicator, blame, format_table(calls, odd, false), differing->first + 1);
}

}  // namespace weft::watch
