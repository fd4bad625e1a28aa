// Translates the settings of Open MPI, Intel MPI and MVAPICH in users' job scripts into Weft's.
#pragma once

#include <string>
#include <vector>

#include "launcher/environment.hpp"

namespace weft::launcher {

struct Translation {
  std::vector<std::string> settings;  // Weft's, as NAME=value
  std::vector<std::string> ignored;   // the names of those that have no equivalent
};

// A setting of Weft's own that is in `environment` is left as it is. Throws on a value that cannot be right.
Translation translate_peer_settings(const Environment& environment);

}  // namespace weft::launcher
