// The texts of the deadlock, stall and mismatch reports.
#pragma once

#include <optional>

#include "watch/deadlock/wait_for_graph.hpp"
#include "watch/report/table.hpp"

namespace weft::watch {

// The `weft` program of this installation; empty if there is none.
std::string weft_tool();

// The rows with the user's own lines, and the merged call stacks. Without the tool, only the bare rows.
std::string format_table(const ReportTable& table, const RankSet& focus, bool with_times,
                         const std::string& tool = weft_tool());
// "at heat.c:20 (exchange)" and its callers, on lines of their own. `stack` is that of the calling thread.
std::string format_stack(std::string stack);

// `set` has no members if the proof covered the whole job.
std::string deadlock_report(ReportTable table, const DeadlockedSet& set, int job_size);
std::string stall_report(const ReportTable& table);
// Returns nothing if the past calls in the table do not differ.
std::optional<std::string> mismatch_report(const ReportTable& table, const std::string& communicator,
                                           int size);

}  // namespace weft::watch
