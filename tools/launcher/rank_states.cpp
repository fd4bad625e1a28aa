#include "launcher/rank_states.hpp"

#include "base/error.hpp"
#include "launcher/stack_service.hpp"
#include "watch/report/messages.hpp"

namespace weft::launcher {

void RankStates::add(std::string packed) {
  constexpr std::size_t most_rows = 512;
  constexpr Nanoseconds time_for_all_nodes = 4 * os::second;
  if (is_taken_) return;
  try {
    PackBuffer buffer(std::move(packed));
    for (const watch::Row& row : watch::ReportTable::take(buffer).rows) table_.add(row, most_rows);
  } catch (const Error&) {
    return;  // the node's tool is missing or was cut short, and its ranks are left out
  }
  due_at_ = std::min(due_at_, now() + time_for_all_nodes);
}

std::optional<std::string> RankStates::take_report() {
  due_at_ = never;
  if (std::exchange(is_taken_, true) || table_.rows.empty()) return std::nullopt;
  return "where the ranks were when the job was told to end\n" +
         watch::format_table(table_, {}, true, weft_tool_of(plan_));
}

}  // namespace weft::launcher
