// Runs short commands for their output, before the job starts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::launcher {

// Runs the commands, many at a time, and gives the standard output of each: nothing if it failed or took
// longer than `seconds`. `path` is where to look for their programs.
std::vector<std::optional<std::string>> capture_outputs(const std::vector<std::vector<std::string>>& commands,
                                                        std::string_view path, double seconds);

}  // namespace weft::launcher
