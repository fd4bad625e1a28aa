// The flags of the command line, in Weft's spellings and those of the other MPIs' launchers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/options.hpp"

namespace weft::launcher {

// The state of parsing: the command line's words, the position in them, and the options so far.
struct OptionParser {
  std::vector<std::string> words;
  std::size_t next = 0;
  std::string flag;  // as typed, for errors
  Options options;
  int files_read = 0;

  bool at_end() const { return next == words.size(); }
  Part& part() { return options.parts.back(); }
  Plan& plan() { return options.plan; }

  std::string value() {
    if (at_end()) fail(ErrorClass::arg, "{} needs a value", flag);
    return words[next++];
  }
  void add_hosts(const HostList& hosts) {
    part().hosts.insert(part().hosts.end(), hosts.begin(), hosts.end());
  }

  int count_in(std::string_view text) const {
    const auto number = parse_integer(text);
    if (!number || *number < 1 || *number > most_ranks)
      fail(ErrorClass::arg, "{} is '{}', but must be a number from 1 to {}", flag, text, most_ranks);
    return static_cast<int>(*number);
  }
  int count() { return count_in(value()); }

  // "NAME VALUE" or "NAME=VALUE".
  std::string assignment() {
    const std::string first = value();
    if (name_in(first).empty()) fail(ErrorClass::arg, "{} needs the name of a variable", flag);
    return first.find('=') != std::string::npos ? first : first + '=' + value();
  }
};

// `name` is the flag or variable that gave the text.
double parse_seconds(std::string_view name, const std::string& text);

// Reads the next word, which starts with a dash, and the values that belong to it.
void read_flag(OptionParser& parser);

}  // namespace weft::launcher
