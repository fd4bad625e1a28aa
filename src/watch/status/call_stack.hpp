// A thread's call stack as text that means the same in every process. `weft` turns it into source lines.
//
// It has a line for each frame, the innermost first:
//   PATH+0xOFFSET           a site; PATH is left out if it is that of the line before
//   %VERSION STATE          a PythonThread, whose frames have not been read
//   @LINE FUNCTION FILE     a frame of Python's
#pragma once

#include "watch/status/call_sites.hpp"

namespace weft::watch {

// What `weft` needs to find a thread's Python frames in the memory of its process.
struct PythonThread {
  // Needs no lock of Python's, and may be called in a signal handler.
  static PythonThread current();
  // The last line of a stack. Empty if the process runs no Python.
  std::string line() const;

  int minor_version = 0;
  std::uintptr_t state = 0;  // its PyThreadState; 0 if it has none, as when Python has been finalized
};

// This thread's stack from `site` outwards, which is the return address of an MPI call that it is in.
std::string call_stack(const Modules& modules, const void* site);
inline std::string innermost_site(const std::string& stack) { return stack.substr(0, stack.find('\n')); }

// Replaces the PythonThread in a stack of this process by its frames. That thread must still be in its call.
void read_python_frames(std::string& stack, const std::string& weft_tool);

}  // namespace weft::watch
