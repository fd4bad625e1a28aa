// Puts a ReportTable in terms of the user's own lines, and merges the ranks' call stacks into a tree.
#pragma once

#include <string>

#include "watch/report/table.hpp"

namespace weft::tool {

// A table in which each row's site is the text of the user's line, and rows that then read the same are
// merged.
watch::ReportTable with_users_lines(const watch::ReportTable& table);

// A heading and the tree, in at most `most_lines` lines. Empty if it would tell no more than the rows.
std::string stacks_as_text(const watch::ReportTable& table, std::size_t most_lines);

}  // namespace weft::tool
