// Reads a thread's Python frames from the memory of a CPython process, without running any of its code.
#pragma once

#include <string>

#include "weft/process_memory.hpp"

namespace weft::tool {

// Replaces the line of a stack that names a PythonThread by its frames; see watch/status/call_sites.hpp. The
// line is only removed if they cannot be read, as for a version of Python that is not known here.
std::string with_python_frames(const std::string& stack, ProcessMemory memory);

}  // namespace weft::tool
