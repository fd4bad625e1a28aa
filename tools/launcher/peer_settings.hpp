// Translates the settings of Open MPI, Intel MPI and MVAPICH in users' job scripts into Weft's.
#pragma once

#include <string>
#include <vector>

namespace weft::launcher {

struct TranslatedSetting {
  std::string name, value;  // Weft's
  std::string origin;       // the variable that it comes from, as NAME=value
};

struct Translation {
  std::vector<TranslatedSetting> settings;
  std::vector<std::string> ignored;  // the names of the variables that have no equivalent
  // WEFT_TRANSPORTS always ends in tcp, so that no job is left without a transport. This is the variable, as
  // NAME=value, that would have left tcp out.
  std::string tcp_excluded_by;
};

// `environment` is NAME=value strings up to a null pointer. A setting of Weft's own that is among them is
// left as it is. Throws on a value that cannot be right.
Translation translate_peer_settings(const char* const* environment);

// The note that lists what has been ignored.
std::string describe_ignored(const std::vector<std::string>& names);

}  // namespace weft::launcher
