// The text in which users describe a job: files of lines, quoted words, and lists of numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"

namespace weft::launcher {

// The lines of a text file, whichever way an editor ended them, without a byte-order mark.
std::vector<std::string_view> lines_of(std::string_view text, std::string_view file);

// For host files and rank files: calls `read` with the words of each line that has any. Comments (#, // and
// /* */) are left out, and so are the blanks around "=" and ":". An error gets `file` and the line's number.
void read_lines(std::string_view text, std::string_view file,
                FunctionRef<void(const std::vector<std::string_view>&)> read);

// Splits a line into words as a shell would, with quotes and comments.
std::vector<std::string> shell_words(std::string_view line);
std::string quoted_for_shell(std::string_view word);

std::string lower_case(std::string_view text);
std::string joined(const std::vector<std::string>& items, std::string_view separator);
// What follows the first `separator`; empty if there is none.
std::string_view text_after(std::string_view text, char separator);

struct NumberRange {
  int first, last;
};
// Parses "0-3,8", whose numbers must be below `limit`.
std::vector<NumberRange> parse_ranges(std::string_view text, int limit);
// The same, as each number in the order written. There may be at most `limit` of them.
std::vector<int> parse_numbers(std::string_view text, int limit);

}  // namespace weft::launcher
