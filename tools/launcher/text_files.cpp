#include "launcher/text_files.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"

namespace weft::launcher {
namespace {

// `in_comment` says whether a /* comment is open, before the line and after it.
std::string without_comments(std::string_view line, bool& in_comment) {
  std::string kept;
  while (!line.empty()) {
    if (line.starts_with(in_comment ? "*/" : "/*")) {
      in_comment = !in_comment;
      kept += ' ';
      line.remove_prefix(2);
      continue;
    }
    if (!in_comment && (line.starts_with('#') || line.starts_with("//"))) break;
    if (!in_comment) kept += line.front();
    line.remove_prefix(1);
  }
  return kept;
}

std::string with_tidy_blanks(std::string line) {
  constexpr std::string_view no_break_space = "\xC2\xA0";  // comes with text that is pasted from a web page
  for (std::size_t at = 0; (at = line.find(no_break_space, at)) != std::string::npos;)
    line.replace(at, no_break_space.size(), "  ");
  std::string tidy;
  for (char letter : line) {
    if (letter == '\t') letter = ' ';
    if (letter == ' ' && (tidy.empty() || tidy.back() == ' ' || tidy.back() == '=' || tidy.back() == ':'))
      continue;
    if ((letter == '=' || letter == ':') && tidy.ends_with(' ')) tidy.pop_back();
    tidy += letter;
  }
  return tidy;
}

}  // namespace

std::vector<std::string_view> lines_of(std::string_view text, std::string_view file) {
  if (text.find('\0') != std::string_view::npos)
    fail(ErrorClass::arg, "{} is not plain text; if it is UTF-16, save it as UTF-8", file);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  }
  return lines;
}

void read_lines(std::string_view text, std::string_view file,
                FunctionRef<void(const std::vector<std::string_view>&)> read) {
  int number = 0;
  bool in_comment = false;
  for (const std::string_view line : lines_of(text, file)) {
    ++number;
    const std::string tidy = with_tidy_blanks(without_comments(line, in_comment));
    try {
      if (const auto words = split(tidy, ' '); !words.empty()) read(words);
    } catch (const Error& error) {
      fail(ErrorClass::arg, "{}:{}: {}", file, number, error.message());
    }
  }
  if (in_comment) fail(ErrorClass::arg, "{} ends inside a comment that /* has opened", file);
}

std::vector<std::string> shell_words(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char letter : line) {
    if (!quote && !in_word && letter == '#') break;
    const bool is_blank = !quote && (letter == ' ' || letter == '\t');
    if (!is_blank && !in_word) words.emplace_back();
    in_word = !is_blank;
    if (quote ? letter == quote : letter == '"' || letter == '\'')
      quote = quote ? '\0' : letter;
    else if (in_word)
      words.back() += letter;
  }
  return words;
}

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string_view text_after(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + 1);
}

std::vector<NumberRange> parse_ranges(std::string_view text, int limit) {
  std::vector<NumberRange> ranges;
  for (const std::string_view range : split(text, ',')) {
    const auto first = parse_integer(range.substr(0, range.find('-')));
    const auto last = parse_integer(range.substr(range.find('-') + 1));
    if (!first || !last || *last < *first || *last >= limit) {
      ranges.clear();
      break;
    }
    ranges.push_back({static_cast<int>(*first), static_cast<int>(*last)});
  }
  if (ranges.empty())
    fail(ErrorClass::arg, "'{:.80}' is not a list of numbers below {}, such as 0-3,8", text, limit);
  return ranges;
}

std::vector<int> parse_numbers(std::string_view text, int limit) {
  std::vector<int> numbers;
  for (const NumberRange range : parse_ranges(text, limit)) {
    if (std::ssize(numbers) + range.last - range.first >= limit)
      fail(ErrorClass::arg, "'{:.80}' lists more than {} numbers", text, limit);
    for (int number = range.first; number <= range.last; ++number) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace weft::launcher
