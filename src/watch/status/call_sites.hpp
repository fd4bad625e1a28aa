// Turns a return address into a source line, in two steps. The address becomes a site, "PATH+0xOFFSET", which
// means the same in every process; `weft lines` then looks the site up in the debug information.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace weft::watch {

// A program or a shared library in memory.
struct Module {
  std::uintptr_t start = 0, end = 0;
  std::uintptr_t base = 0;  // what the loader added to its addresses
  std::string path;
};
using Modules = std::vector<Module>;

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
Modules loaded_modules();
// Null if the address is in none.
const Module* module_at(const Modules& modules, const void* address);
// Empty if the address is in no module.
std::string site_of(const Modules& modules, const void* address);

// True for an address in one of Weft's Fortran binding libraries, which reports skip.
bool is_in_binding(const Modules& modules, const void* address);
// Walks this thread's stack from `address` outwards, to the first return address outside the bindings.
const void* skip_bindings(const Modules& modules, const void* address);

// How long a report waits for `weft` to read a program's debug information.
inline constexpr int seconds_for_debug_info = 20;

// Returns the pid, or -1 with errno. `socket` is the standard input, and if `is_captured` the only output.
int start_tool(std::vector<const char*> command, int socket, bool is_captured);
// Runs `command` and returns what it has printed when it ends or times out; nothing if it cannot be run. Its
// standard input is a socket, from which it can receive `input` and a copy of the descriptor `enclosed`.
std::string run_tool(std::vector<const char*> command, std::string_view input = {}, int enclosed = -1,
                     int seconds = seconds_for_debug_info);

// Maps sites to texts such as "heat.c:20 (exchange)".
using SourceLines = std::map<std::string, std::string>;
// Fills in the values by running `weft_tool`, so that no reader of debug information is loaded into the
// program. Where that tool is missing or slow, they are "heat+0x11c9".
void resolve_source_lines(SourceLines& lines, const std::string& weft_tool);

// A thread's call stack as text that means the same in every process. `weft` turns it into source lines.
//
// It has a line for each frame, the innermost first:
//   PATH+0xOFFSET           a site; PATH is left out if it is that of the line before
//   %VERSION STATE          a PythonThread, whose frames have not been read
//   @LINE FUNCTION FILE     a frame of Python's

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
