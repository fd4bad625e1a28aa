// How the ranks' output is marked, and which files it goes to.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/plan.hpp"

namespace weft::launcher {

struct OutputFormat {
  std::string tag;                   // a pattern that starts each line
  std::array<std::string, 2> files;  // patterns for stdout and stderr; empty for mpiexec's own
  bool copies_files = false;         // what goes to a file is printed too
  bool is_xml = false;
  std::optional<int> only_rank;  // whose output is shown
};

// Replaces Hydra's %r (rank), %h (host), %p (number of the host), %g (0), %t (`seconds` since the start) and
// %%, and also %R (the rank with leading zeros), %s (stdout or stderr) and %T (date and time).
std::string expand_pattern(std::string_view pattern, const Plan& plan, int rank, int descriptor,
                           Size seconds);
// A pattern that expands to `text`.
std::string literal_pattern(std::string_view text);

// Open MPI's elements for a piece of output, one for each line.
std::string as_xml(int rank, int descriptor, std::string_view bytes);

}  // namespace weft::launcher
