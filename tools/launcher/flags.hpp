// The flags of the command line, in Weft's spellings and those of the other MPIs' launchers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/options.hpp"

namespace weft::launcher {

// The state of parsing: the command line's words, the position in them, and the options so far.
struct OptionParser {
  const Environment& environment;  // mpiexec's own
  std::vector<std::string> words;
  std::size_t next = 0;
  std::string flag;                 // as typed, for errors; or the name of a variable that stands for a flag
  bool has_attached_value = false;  // as in --flag=value
  Options options;
  int files_read = 0;

  // What flags have said that takes effect only when all have been read.
  bool has_open_mpi_flag = false, has_hydra_flag = false;
  bool wants_tag = false, wants_timestamp = false;
  bool has_ranks_per_domain = false;
  std::optional<bool> is_ranked_by_domain;  // consecutive ranks go to different sockets, say
  std::string cpu_list;                     // of --cpu-list
  bool is_cpu_list_ordered = false;
  bool has_physical_rank_file = false;
  std::vector<std::string> exec_agent;
  std::string search_path;  // for all programs
  std::string threads;      // OMP_NUM_THREADS, as the ranks get it

  bool at_end() const { return next == words.size(); }
  Part& part() { return options.parts.back(); }
  Plan& plan() { return options.plan; }
  Binding& binding() { return options.plan.binding; }
  Mapping& mapping() { return options.mapping; }

  std::string value() {
    if (at_end()) fail(ErrorClass::arg, "{} needs a value", flag);
    return words[next++];
  }
  // The flag with the value that was read last, for messages.
  std::string as_given() const {
    return fmt::format("{}{}{:.200}", flag, flag.starts_with('-') ? ' ' : '=', words[next - 1]);
  }

  int count_in(std::string_view text, int least = 1) const {
    const auto number = parse_integer(text);
    if (!number || *number < least || *number > most_ranks)
      fail(ErrorClass::arg, "{} is '{}', but must be a number from {} to {}", flag, text, least, most_ranks);
    return static_cast<int>(*number);
  }
  int count() { return count_in(value()); }

  // "NAME VALUE" or "NAME=VALUE".
  std::string assignment() {
    const std::string first = value();
    if (name_in(first).empty()) fail(ErrorClass::arg, "{} needs the name of a variable", flag);
    return first.find('=') != std::string::npos ? first : first + '=' + value();
  }

  // Puts the flag, or `what`, into the one message that lists what has been ignored.
  void ignore() { ignore(flag); }
  void ignore(std::string what) { options.ignored.push_back(std::move(what)); }
};

// `name` is the flag or variable that gave the text.
double parse_seconds(std::string_view name, const std::string& text);
// False for "0", "no", "off", "false" and "disable".
bool is_switched_on(std::string_view value);

// Reads the next word, which starts with a dash, and the values that belong to it.
void read_flag(OptionParser& parser);

// Flags that variables stand for too.
void read_launcher(OptionParser& parser);
void read_universe_size(OptionParser& parser);
void read_output_folder(OptionParser& parser);
void export_variable(OptionParser& parser, const std::string& entry);

}  // namespace weft::launcher
