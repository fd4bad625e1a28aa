// Finds Weft's installation, from inside the library or one of its programs.
#pragma once

#include <string>
#include <string_view>

namespace weft::os {

// The path of a program in bin/ of the installation that this library was loaded from. Throws if it is gone.
std::string installed_program(std::string_view name);
// The path that a file of lib/weft/ has in that installation.
std::string installed_library(std::string_view name);
// The folder above the bin/ that holds the running program, wherever it has been moved or linked from.
std::string prefix_of_this_program();

}  // namespace weft::os
