// Replaces the readers of debug information in a build that has no libdw. Reports then give a call as its
// file and offset, and have no stack for a rank that has crashed or computes.
#include "weft/source_lines.hpp"
#include "weft/unwind.hpp"

namespace weft::tool {

std::vector<SourceFrame> frames_at(const std::string&) { return {SourceFrame()}; }
std::string function_at(const std::string&) { return {}; }

CrashedThread unwind_crash(pid_t, const watch::StatusPage&) { return {}; }
std::optional<std::string> sample_stack(pid_t, pid_t, const watch::PythonThread&) { return ""; }

}  // namespace weft::tool
