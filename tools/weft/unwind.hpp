// Unwinds the stack of a thread of another process, with libdw. The results are in the form of
// watch/status/call_sites.hpp, and begin where the thread was interrupted.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "watch/status/page.hpp"

namespace weft::tool {

struct CrashedThread {
  std::string stack;
  bool has_overflowed = false;
};

// For a process that waits in its CrashHandler. This needs no permission to attach to it.
CrashedThread unwind_crash(pid_t pid, const watch::StatusPage& page);

// Stops the thread for a moment, as a debugger does. Returns nothing if that is not permitted, and an empty
// stack if the thread has ended or does not stop soon.
std::optional<std::string> sample_stack(pid_t pid, pid_t thread, const watch::PythonThread& python);

}  // namespace weft::tool
