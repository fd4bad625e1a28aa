// How a process ended, from the status that `waitpid` gives.
#pragma once

#include <string>

namespace weft::os {

// As in "SIGSEGV".
std::string signal_name(int signal);
// The status that a shell would give.
int exit_status_of(int wait_status);
// As in "exited with status 3" or "was killed by SIGSEGV (Segmentation fault)".
std::string describe_exit(int wait_status);

}  // namespace weft::os
