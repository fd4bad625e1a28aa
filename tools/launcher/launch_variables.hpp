// The variables and MCA parameters that stand for options of the other MPIs' launchers. A flag on the command
// line wins over a variable. Those that stand for settings of the library are in peer_settings.cpp.
#pragma once

#include "launcher/flags.hpp"

namespace weft::launcher {

// Call when the command line has been read. `variables` are mpiexec's own, and those that flags have set.
void read_launch_variables(OptionParser& parser, const Environment& variables);

}  // namespace weft::launcher
