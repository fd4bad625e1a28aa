// Turns a call stack into the frames that a user wants to see: inlined calls are listed, Python's frames
// replace the interpreter's, and the insides of Weft and libc and all beyond `main` are left out.
#pragma once

#include <string>
#include <vector>

namespace weft::tool {

struct Frame {
  // How likely the frame is to be the user's own, the most likely first.
  enum class Origin { user, unknown, library };

  std::string text;  // as in "heat.c:20 (exchange)"
  Origin origin;
};
using Frames = std::vector<Frame>;

bool is_in_mpi_library(const std::string& site);

// The innermost first. `stack` is in the form of watch/status/call_sites.hpp.
const Frames& frames_of(const std::string& stack);

// The text of the innermost frame among those most likely to be the user's; empty if there is no frame.
std::string users_line(const Frames& frames);

// The user's line at one site, and the calls that it has been inlined into. There is at least one.
std::vector<std::string> lines_at(const std::string& site);

// The texts of at most `most` frames. Those of libraries are left out first, and then those in the middle. A
// text begins with "... " if frames before it are missing.
std::vector<std::string> shortened(const Frames& frames, std::size_t most);

// "at" the innermost frame and "from" each caller, on lines of their own.
std::string stack_as_lines(const std::string& stack);

}  // namespace weft::tool
