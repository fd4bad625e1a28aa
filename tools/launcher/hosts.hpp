// Lists of hosts, in the forms that users and batch systems write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/environment.hpp"

namespace weft::launcher {

inline constexpr int most_ranks = 1 << 24;

// `slots` consecutive ranks go to `host`.
struct HostEntry {
  std::string host;
  int slots = 1;
  bool operator==(const HostEntry&) const = default;
};
using HostList = std::vector<HostEntry>;

// Parses "a,b:4".
HostList parse_host_list(std::string_view text);

// Parses lines of "host", "host:4" or "host slots=4". An error names `file` and the line's number.
HostList parse_host_file(std::string_view text, std::string_view file);
HostList read_host_file(const std::string& path);

// Expands Slurm's compressed names, such as "n[01-03,7],gpu[1-2]-ib".
std::vector<std::string> expand_host_pattern(std::string_view pattern);

// The Slurm or PBS allocation that `environment` describes; empty outside one.
HostList allocated_hosts(const Environment& environment);

// The lines of a text file, whichever way an editor ended them, without a byte-order mark.
std::vector<std::string_view> lines_of(std::string_view text, std::string_view file);

}  // namespace weft::launcher
