// Lays out the rows of a ReportTable for the screen.
#pragma once

#include <string>

#include "watch/report/table.hpp"

namespace weft::tool {

// The row's text, and the ranks that a collective is missing if the other rows show that.
std::string activity_of(const watch::ReportTable& table, const watch::Row& row);

// The rows and then the hints, indented, in at most 23 lines. Each site is printed as it is. Rows of `focus`
// are the last to be left out.
std::string format_rows(const watch::ReportTable& table, const watch::RankSet& focus, bool with_times);

}  // namespace weft::tool
