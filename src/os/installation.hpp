// Finds Weft's installation, from inside the library.
#pragma once

#include <string>
#include <string_view>

namespace weft::os {

// The path of a program in bin/ of the installation that this library was loaded from. Throws if it is gone.
std::string installed_program(std::string_view name);
// The path that a file of lib/weft/ has in that installation.
std::string installed_library(std::string_view name);

}  // namespace weft::os
